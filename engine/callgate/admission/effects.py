"""Side effects at most once: which locks a call claims, and what it is told when one is held."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import product
from json import dumps
from typing import Any

from msgspec.json import decode

from callgate.admission import limits
from callgate.admission.effect_records import (
    GROUP,
    RUNNING,
    UNKNOWN,
    Effect,
    FinishedRun,
    build_claim,
    build_completion,
    build_conclusion,
    build_extension,
    get_dropped_group,
    get_lock_addresses,
    get_ttl,
    get_twin_addresses,
    get_unknown_window,
    get_waiters_group,
    state_of,
)
from callgate.admission.repeats import Repeats
from callgate.admission.tenant_index import INDEXED
from callgate.admission.ticket import Feature, Settlement, Ticket, get_key_documents, required
from callgate.checks.arguments import canonical
from callgate.checks.free_text import build_free_text_remover
from callgate.checks.identity import digest_of, text_digest
from callgate.checks.refusal import Refusal
from callgate.policy.model import Tool
from callgate.state.plan import (
    CHECK,
    DROP,
    DURABLY,
    LIST,
    Plan,
    Record,
    Reply,
    Step,
    add,
    expect,
    ids,
    put,
    step,
)

HOST_KEY_TTL = 86400
MAX_UNKNOWN = 1000  # unresolved outcomes of one caller's calls to one tool

_MESSAGES = {
    "idempotency_conflict": "This key was already used with other arguments, so the call did not run. "
    "Do not retry it.",
    "in_progress": "The same action is already under way. It was not started again. Check back shortly.",
    "outcome_unknown": "An earlier try at this action may or may not have taken effect, so it was not "
    "started again. Do not retry it. Tell the user that a person must check.",
    "rate_limited": "Too many earlier calls to this tool may or may not have taken effect, so this one did "
    "not run. Do not retry it. Tell the user that a person must check.",
    "replayed": "This action was already done. This is its result.",
    "duplicate_call": "This action was already done. It was not run again. Do not repeat it.",
}


class Effects(Feature):
    label = "side effect"

    def __init__(self, tool: Tool, repeats: Repeats) -> None:
        self.source = tool.source_of("idempotency" if tool.idempotency else "retry")
        self._tool, self._repeats = tool, repeats
        self._prefix = f"key:{dumps(tool.name)}"
        # Sorted, so that listing the same paths in another order does not forget the keys in use.
        self._key_paths = sorted(tool.idempotency.key, key=str) if tool.idempotency else []
        self._key_definition = digest_of(list(map(str, self._key_paths)))[:16]
        self._is_keyed_by_arguments = all(path.root == "args" for path in self._key_paths)

    @cached_property
    def _remove_free_text(self) -> Callable[[dict[str, Any]], Any] | None:
        return build_free_text_remover(self._tool)  # not at load, since it walks the schema

    def claim(self, ticket: Ticket, plan: Plan) -> None:
        caller, chain = ticket.caller, ticket.gate.chain
        group, dropped_group = f"twins:{caller.key}", get_dropped_group(caller.key)
        effect: Effect = {"tool": self._tool.name, "twin": (group, ticket.digest), "keys": [], "tags": {}}
        ticket.effect = effect
        # An edit to a default or to `repeat.ignore` changes a call's digest, but never its exact one.
        if chain.exact_digest and (exact := chain.exact_digest(ticket.arguments)) != ticket.digest:
            effect["exact"], effect["tags"]["exact_digest"] = (group, exact), exact
        if self._tool.idempotency:
            self._add_policy_keys(ticket, self._tool.idempotency.ttl, plan)
        if (given := ticket.call.idempotency_key) not in (None, ""):
            effect["keys"].append((f"{self._prefix}{caller.key}{text_digest(str(given))}", HOST_KEY_TTL))
        plan += [expect(*address, None, self) for address in get_lock_addresses(effect)]

        if not effect["keys"] and self._remove_free_text:
            digest = text_digest(ticket.session_key, chain.digest(self._remove_free_text(ticket.arguments)))
            similar = effect["tags"]["similar"] = f"similar:{digest}"
            if (group, similar) not in ticket.waived_locks:
                plan.append((CHECK, group, similar, 0, 1, 1, self))
        plan.append((CHECK, *get_unknown_window(effect), 0, MAX_UNKNOWN, 1, self))
        for _, digest in get_twin_addresses(effect):
            self._repeats.claim_as(dropped_group, digest, ticket, plan)
            if digest != ticket.digest:
                self._repeats.claim_as(self._repeats.group(ticket), digest, ticket, plan)

    def _add_policy_keys(self, ticket: Ticket, ttl: float, plan: Plan) -> None:
        caller, effect = ticket.caller, ticket.effect
        for document in get_key_documents(ticket, ticket.document):
            digest = digest_of([required(self, path, document) for path in self._key_paths])
            if (key := (f"{self._prefix}{caller.tenant_key}={digest}", ttl)) not in effect["keys"]:
                effect["keys"].append(key)
        # A lock on the call itself stops it after an edit to `idempotency.key`, which moves the key's lock.
        effect["tags"]["key_definition"] = self._key_definition
        own_scope = caller.tenant_key if self._is_keyed_by_arguments else caller.key
        for scope, (_, digest) in product((caller.tenant_key, caller.key), get_twin_addresses(effect)):
            group = f"{self._prefix}{scope}#{digest}"
            if (group, "") in ticket.waived_locks:
                continue
            if scope == own_scope:
                effect["keys"].append((group, ttl))
            else:
                plan.append(expect(group, "", None, self))

    def write(self, ticket: Ticket, plan: Plan) -> None:
        caller, session = ticket.caller, ticket.call.session
        # All that resolving it takes, since whoever does that may not have the policy.
        ticket.effect |= {
            "id": ticket.id,
            "at": ticket.book.clock(),
            INDEXED: True,
            "tenant": caller.tenant,
            "caller": caller.id,
            "who": caller.key,
            "session": None if session is None else str(session),
            "arguments": canonical(ticket.arguments).decode(),
            "digest": ticket.digest,
            "repeats": self._repeats.group(ticket),
            "within": self._tool.repeat.within,
            "unknown_for": self._tool.retry.unknown_for,
            "sums": limits.spent(plan, rates=False),
        }
        plan += build_claim(ticket.effect, RUNNING, ticket.timeout + ticket.grace)
        plan.append(DURABLY)

    def blocked(self, ticket: Ticket, step: Step, reply: Reply) -> Iterable[Plan]:
        if step[0] == CHECK:
            return self._handle_full_window(ticket, step)
        locks = {at: lock for at, lock in reply.records.items() if at[0].startswith(("twins:", "key:"))}
        # Under an unchanged definition, only the key's own lock says whether this is the same action.
        suffixes = tuple(f"#{digest}" for _, digest in get_twin_addresses(ticket.effect))
        call_locks = [
            address
            for address, lock in locks.items()
            if address[0].endswith(suffixes) and lock.value["key_definition"] == self._key_definition
        ]
        if others := [lock for address, lock in locks.items() if address not in call_locks]:
            return self._handle_locks(ticket, others, reply.now)
        ticket.waived_locks += tuple(call_locks)
        return ()

    def _handle_locks(self, ticket: Ticket, locks: list[Record], now: float) -> Iterable[Plan]:
        digests = {digest for _, digest in get_twin_addresses(ticket.effect)}
        if any(digests.isdisjoint((lock.value["digest"], lock.value.get("exact_digest"))) for lock in locks):
            ticket.refusal = self._refusal("idempotency_conflict")
            return ()
        for state, code in ((RUNNING, "in_progress"), (UNKNOWN, "outcome_unknown")):
            for lock in locks:
                if state_of(lock, now) == state:
                    return self._wait_for(lock.version, ticket, code)
        for lock in locks:
            if lock.value["who"] == ticket.caller.key and lock.value["result"] is not None:
                ticket.refusal = self._refusal("replayed", decode(lock.value["result"]))
                ticket.is_replay, ticket.remembered = True, lock.value.get("remembered")
                return ()
        ticket.refusal = self._refusal("duplicate_call")
        return ()

    def _handle_full_window(self, ticket: Ticket, failed: Step) -> Iterator[Plan]:
        _, group, name, *_ = failed
        if (group, name) == get_unknown_window(ticket.effect):
            ticket.refusal = self._refusal("rate_limited")
            return
        # Calls that differ only in free text may run side by side, until the outcome of one is unknown.
        yield [step(LIST, group)]
        similar_locks = [lock for lock in ticket.reply.records.values() if lock.value.get("similar") == name]
        if any(state_of(lock, ticket.reply.now) == UNKNOWN for lock in similar_locks):
            ticket.refusal = self._refusal("outcome_unknown")
        else:
            ticket.waived_locks += ((group, name),)

    def _wait_for(self, effect_id: str, ticket: Ticket, code: str) -> Iterator[Plan]:
        group, ttl = get_waiters_group(effect_id), ticket.book.policy.session.idle
        yield [
            expect(GROUP, effect_id, effect_id),
            put(group, self._repeats.group(ticket), ttl, effect_id, ticket.caller.key),
            put(group, "", ttl, ids.new(), None),
        ]
        if ticket.reply is None:  # otherwise it has just ended, and the call is planned again
            ticket.refusal = self._refusal(code)

    def _refusal(self, code: str, value: Any = None) -> Refusal:
        return Refusal(code, _MESSAGES[code], self.label, self.source, value=value)

    def settle(self, settlement: Settlement, plan: Plan) -> None:
        ticket, ending = settlement.ticket, settlement.ending
        effect = ticket.effect
        run = None
        if ending.happened:
            run = (
                FinishedRun()
                if settlement.result is None
                else FinishedRun(settlement.result.decode(), ticket.remembered)
            )
        if settlement.stale:
            # The claim was resolved or has expired, and may be another's by now. Only a success is news.
            if run:
                keys = settlement.stale == 1
                plan += [expect(group, "", None, self) for group, _ in effect["keys"] if keys]
                plan += build_completion(effect, run, keys)
        elif ending.happened is None:
            lease = ticket.grace if ending.running else 0
            plan += build_extension(effect, UNKNOWN, lease, self)
            plan.append(add(*get_unknown_window(effect), get_ttl(effect, lease)))
        else:
            plan += build_conclusion(effect, run, settlement.waiters, self)
            if ticket.overran:
                plan.append(step(DROP, *get_unknown_window(effect)))
        if ending.dropped:
            group = get_dropped_group(effect["who"])
            plan += [add(group, digest, effect["within"]) for _, digest in get_twin_addresses(effect)]

    def unsettled(self, settlement: Settlement, failed: Step) -> Iterator[Plan]:
        group = get_waiters_group(settlement.id)
        if failed[1] == group:
            yield [step(LIST, group)]
            settlement.waiters = settlement.reply
        else:
            settlement.stale += 1
