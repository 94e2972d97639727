"""A policy, compiled: for each tool its chain, and only the features that it declares."""

from collections.abc import Mapping

from callgate.admission.approvals import Approvals
from callgate.admission.breaker import Circuit
from callgate.admission.effects import Effects
from callgate.admission.facts import Facts
from callgate.admission.limit_origins import LimitOrigin
from callgate.admission.limits import Budget, ShadowBudget
from callgate.admission.repeats import Progress, Repeats, compute_progress_ttl
from callgate.admission.session import SessionTotal
from callgate.admission.slots import Slots
from callgate.admission.ticket import Feature
from callgate.checks.allowlist import Allowlist
from callgate.checks.chain import Chain
from callgate.checks.output import OutputFilter
from callgate.checks.python import Check, find_checks
from callgate.policy.model import Policy
from callgate.policy.paths import ValuePath
from callgate.policy.reads import paths_read
from callgate.state.plan import Clock


def _present(*features: Feature | None) -> list[Feature]:
    return [feature for feature in features if feature is not None]


def _session_paths(chain: Chain) -> list[ValuePath]:
    """What the tool's rules, limits and keys read of the session, and what its audit lines show of it."""
    read = paths_read(chain.tool) if chain.reads_session else ()
    return [path for path in (*read, *chain.tool.audit_show) if path.root == "session"]


class Gate:
    def __init__(self, chain: Chain, policy: Policy, records_calls: bool, progress: Progress) -> None:
        tool = self.tool = chain.tool
        self.chain = chain
        self.output = OutputFilter(tool.output) if tool.output else None
        self.facts = Facts(tool, _session_paths(chain), records_calls)
        repeats, slots = Repeats(tool, policy.session), Slots(tool)
        effects = Effects(tool, repeats) if tool.side_effecting else None
        circuit = Circuit(tool, tool.breaker) if tool.breaker else None
        changes_state = tool.retry.kind != "read_only"
        # A denial outlasts an edit that stops the tool from asking.
        approvals = Approvals(tool, policy) if tool.asks or changes_state else None
        facts = self.facts if self.facts.needed_to_admit else None
        rates_first = sorted(tool.limits, key=lambda limit: limit.sum is not None)
        budgets = [(ShadowBudget if limit.shadow else Budget)(limit) for limit in rates_first]

        # This order decides which refusal a call gets when several apply.
        self.claimers = _present(facts, effects, repeats, circuit, *budgets, slots, approvals)
        writers = _present(facts if tool.marks else None, effects, approvals)
        self.claims = (*(each.claim for each in self.claimers), *(each.write for each in writers))
        # Those with claims come first. The breaker's steps are harmless when a plan is sent again.
        self.settlements = tuple(f.settle for f in _present(circuit, effects, repeats, slots, approvals))
        self.slots, self.progress = slots, progress if changes_state else None
        # Every call reads these. Kept together, they cost one trip to memory, which tells with many tools.
        self.roles, self.timeout, self.side_effecting = tool.roles, tool.timeout, tool.side_effecting
        self.reads_facts, self.learns, self.remembers = bool(facts), self.facts.learns, bool(tool.remember)

        self.needs_durability = bool(effects or tool.asks)
        self.needs_named_store = bool(self.needs_durability or budgets or facts or tool.remember)
        self.needs_settling = bool(
            effects or circuit or tool.output or self.facts.learns or "concurrency" in tool.sources
        ) or any(limit.sum for limit in tool.limits)


class Rulebook:
    def __init__(
        self, policy: Policy, checks: Mapping[str, Check], clock: Clock, max_size: int, max_depth: int
    ) -> None:
        self.policy, self.clock = policy, clock
        self.successor: Rulebook | None = None  # after a reload
        self.max_size, self.max_depth = max_size, max_depth
        found = find_checks(policy, checks)
        self.has_checks = bool(found)
        chains = {name: Chain(tool, found, max_size, max_depth) for name, tool in policy.tools.items()}
        # A session's calls are recorded only if they are read, since facts are kept for a long time.
        read = {path.steps[1] for chain in chains.values() for path in _session_paths(chain)}
        records_calls = "called" in read
        progress = Progress(compute_progress_ttl(policy.tools.values()))
        self.limit_origins: dict[str, LimitOrigin] = {}  # by `Limit.id_key`
        self.gates = {name: Gate(chain, policy, records_calls, progress) for name, chain in chains.items()}
        self.allowlist = Allowlist(policy, chains)
        keeps_facts = any(gate.facts.needed_to_admit or gate.facts.learns for gate in self.gates.values())
        self.total = SessionTotal(policy.session, keeps_facts)
