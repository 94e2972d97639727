"""One call on its way through admission, and the interface of the features that it meets."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any, Final, Protocol

from msgspec import Struct

from callgate.calls import Call, Caller, Verdict
from callgate.checks.identity import digest_of
from callgate.checks.python import BoundCheck
from callgate.checks.refusal import Reason, Refusal
from callgate.errors import Source
from callgate.policy.model import Scope
from callgate.policy.paths import ValuePath
from callgate.state.plan import Address, Plan, Record, Reply, Step

type Flow = Iterator[Plan | BoundCheck]
"""Logic without I/O. It yields what it needs done, and finds the answer in its exchange's `reply`."""

NO_RESULT = sentinel("NO_RESULT")


class Exchange(Protocol):
    """Where a driver leaves its answers for a flow."""

    id: str  # the holder of the flow's entries
    reply: Any


class Errand(Struct):
    """The exchange of a flow that belongs to no call."""

    id: str = ""
    reply: Any = None


class Ending(Struct, frozen=True):
    """What is known when a call is settled."""

    happened: bool | None  # None: nobody knows
    healthy: bool | None  # for the breaker; None: neither
    rejected: bool = False  # the handler raised ToolError
    started: bool = True
    running: bool = False  # the handler lives on, so another settlement will follow
    dropped: bool = False  # nobody reported an outcome, so the run is presumed and earns nothing


SUCCEEDED: Final = Ending(happened=True, healthy=True)
REJECTED: Final = Ending(happened=False, healthy=True, rejected=True)
UNAVAILABLE: Final = Ending(happened=False, healthy=False)
LOST: Final = Ending(happened=None, healthy=False)
ABANDONED: Final = Ending(happened=None, healthy=None)
STILL_RUNNING: Final = Ending(happened=None, healthy=None, running=True)
DROPPED: Final = Ending(happened=True, healthy=None, dropped=True)
UNSTARTED: Final = Ending(happened=False, healthy=None, started=False)


class Ticket(Struct, eq=False):
    id: str
    call: Call
    caller: Caller
    book: Any  # the Rulebook that judges it
    grace: float = 0  # how long its claims outlast the timeout, when the engine itself runs the handler
    preview: bool = False
    spare: bool = False  # it only holds a slot, for an attempt that outlived its turn
    reply: Any = None
    gate: Any = None

    # Addresses. What the session has done lately is in two groups, so that one can be reset.
    session_key: str = ""
    steady: str = ""
    resettable: str = ""
    everyone: str = ""  # the scope of `per: all`

    arguments: Any = None
    document: Any = None  # what conditions read
    digest: str = ""
    timeout: float = 0
    refusal: Refusal | None = None
    shadowed: tuple[Verdict, ...] = ()
    reasons: tuple[Reason, ...] = ()  # from rules
    waived: tuple[Reason, ...] = ()  # from a repeat budget or limits that are full
    plan: Any = None  # the last one sent; once admitted, what it holds

    # Each feature's notes.
    facts: Record | None = None
    remembered: Any = None  # the values that `remember` reads, by path
    is_replay: bool = False
    slot: Any = None
    queued: Any = None  # says whether others are waiting for a slot, and so come first
    effect: Any = None
    waived_locks: tuple[Address, ...] = ()  # held by side effects that were found to be other actions
    approval_record: Record | None = None  # this call's, in any state
    grant: Record | None = None
    grant_name: str = ""  # kept, since the handler may change the arguments that it is made from
    probe: Record | None = None
    circuit: str = ""
    logged: dict[str, Any] | None = None

    started: float = 0
    overran: bool = False  # it was answered while its handler was still running
    ended: bool = False
    is_renewed: bool = False  # a renewal of its lease may be in flight


class Settlement(Struct, eq=False):
    """One settlement of a ticket. A handler that overruns has several, perhaps on different threads."""

    id: str
    ticket: Ticket
    ending: Ending
    reply: Any = None
    result: bytes | None = None  # as it may be stored and replayed
    waiters: Reply | None = None
    stale: int = 0  # 1: its effect is no longer claimed; 2: and its keys are another's
    trips: bool = False
    probing: bool = True


class Feature:
    """Something that a tool's calls must claim from the store."""

    label: str
    source: Source | None

    def claim(self, ticket: Ticket, plan: Plan) -> None:
        """Appends claims, with itself as their owner."""

    def write(self, ticket: Ticket, plan: Plan) -> None:
        """Appends what is to be written if every claim holds."""

    def blocked(self, ticket: Ticket, step: Step, reply: Reply) -> Iterable[Plan]:
        """Its claim failed. It sets `ticket.refusal`, or changes the ticket so that the next plan differs."""
        raise NotImplementedError

    def settle(self, settlement: Settlement, plan: Plan) -> None:
        """Appends the steps that record how the call ended."""

    def unsettled(self, settlement: Settlement, failed: Step) -> Iterable[Plan]:
        """A claim among those steps failed. It changes the settlement so that the next plan differs."""
        raise NotImplementedError


class Unjudgeable(Exception):
    """A value that a limit or key needs is missing or unusable."""

    def __init__(self, feature: Feature, path: ValuePath, expected: str = "given") -> None:
        advice = "Correct it and call again." if path.root == "args" else "Do not retry it."
        message = f"{path} must be {expected}, because the policy keeps count by it. {advice}"
        self.refusal = Refusal("denied", message, feature.label, feature.source)


def required(feature: Feature, path: ValuePath, document: dict[str, Any]) -> Any:
    value = path.read(document)
    if value is None or (path.is_list and None in value):
        raise Unjudgeable(feature, path)
    return value


_SCOPES = {"session": "session_key", "caller": "caller.key", "tenant": "caller.tenant_key", "all": "everyone"}


def get_key_documents(ticket: Ticket, document: dict[str, Any]) -> list[dict[str, Any]]:
    """Return `document` with case folded, and then as written if that differs.

    State is also kept under the spelling as written, because a store may hold it there from before the
    schema had its `format`, or from release 0.1.
    """
    fold_case = ticket.gate.chain.fold_case
    if fold_case and (arguments := fold_case(document["args"])) != document["args"]:
        return [{**document, "args": arguments}, document]
    return [document]


def get_value_scope(feature: Feature, per: ValuePath, ticket: Ticket, document: dict[str, Any]) -> str:
    return f"{ticket.caller.tenant_key}={digest_of(required(feature, per, document))}"


def scope_reader(feature: Feature, per: Scope) -> Callable[[Ticket], str]:
    """A function from a ticket to the name of those who share a count with it."""
    if isinstance(per, str):
        return attrgetter(_SCOPES[per])
    return lambda ticket: get_value_scope(feature, per, ticket, get_key_documents(ticket, ticket.document)[0])
