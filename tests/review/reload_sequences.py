"""Random policies, and one sequence of calls run on two engines of which one reloads an edited policy."""

import json
from contextlib import closing, suppress

from callgate import ApprovalError, Call, Caller, Engine, ToolError, TransientError
from review.policies import PROGRESS, ROLES
from support import Clock

UUID = "0b7e7dee-87b4-4c3e-9f0a-5a6b7c8d9e0f"
CALLERS = [
    Caller("sam", ["agent"], "acme"),
    Caller("sam", ["agent"], "acme"),
    Caller("kim", ["boss"], "acme"),
]
APPROVERS = [*CALLERS, Caller("lee", ["boss"], "acme"), Caller("bot", ["intern"], "acme")]
SCOPES = ["session", "caller", "caller.id", "tenant", "all", "args.id", "args.o", "caller.roles"]
CONDITIONS = [
    {"args.n": {"gt": 1}},
    {"args.n": {"gt": 0}},
    {"args.o.n": {"gt": 1}},
    {"caller.roles": {"has": "boss"}},
    {"session.marks": {"has": "m"}},
    {"session.called": {"has": "u"}},
    {"session.seen": {"present": True}},
    {"args.id": {"same_as": "session.seen"}},
]
ABSENT = [None] * 3

# A policy is one choice for each setting, and None leaves the key out.
LIMIT = {
    "max": [None, 1, 2, 4],
    "id": [None, None, "x", "z"],
    "every": ["30s", "1m", "1h"],
    "per": [*ABSENT, *SCOPES],
    "sum": [*ABSENT, "args.n"],
    "when": [*ABSENT * 3, *CONDITIONS],
    "then": [*ABSENT, "approve"],
    "mode": [*ABSENT * 2, "shadow"],
}
RULE = {
    "then": [None, None, "deny", "approve", "approve"],
    "id": ["r", "s"],
    "when": [*ABSENT, *CONDITIONS],
    "unless": [*ABSENT * 4, *CONDITIONS],
    "approvers": [*ABSENT, ["boss"], ["intern"]],
}
SECTIONS = {
    "own_limit": LIMIT,
    "shared_limit": LIMIT | {"id": [None, None, "w", "v"], "tools": [None, ["t"], ["t*"], ["t", "u"]]},
    "rule": RULE,
    "shared_rule": RULE | {"id": ["shared"], "then": [*ABSENT * 2, "deny", "approve"]},
    "retry": {
        "class": ["read_only", "idempotent", *["side_effecting"] * 2],
        "unknown_for": [None, "20s", "5m"],
    },
    "repeat": {
        "max": [None, 1, 2, 50],
        "within": [None, "1m", "1h"],
        "ignore": [*ABSENT, ["args.note"], ["args.n"], ["args.note", "args.n"]],
        "reset": [None, True, False],
        "then": [*ABSENT, "approve"],
    },
    "idempotency": {"key": [None, None, ["args.id"], ["args.id", "args.n"], ["args.o"]], "ttl": [None, "1m"]},
    "concurrency": {"max": [None, None, 1, 2], "per": [None, *SCOPES]},
    "breaker": {"failures": [None, None, 1, 2], "cooldown": [None, "5m"], "per": [None, *SCOPES]},
    "approvers": {"roles": [None, None, ["boss"], ["intern"], ["boss", "intern"]], "ttl": [None, "1m"]},
    "tool": {"timeout": [None, "5s"], "marks": [*ABSENT, ["m"]], "coerce": [None, True]},
    "other_tool": {
        "retry": ["read_only", "idempotent"],
        "marks": [None, ["m"]],
        "remember": [{"seen": "args.id"}, {"seen": "result.id"}],
        "repeat": [None, 1, {"within": "2h"}],
    },
    "session": {
        "max_calls": [*ABSENT, 20],
        "every": [None, "1m"],
        "max_failures": [None, 1],
        "idle": [None, "1m"],
    },
    "id": {"type": ["string"], "format": [None, "uuid"]},
    "n": {"type": ["integer", "integer", ["integer", "string"]], "default": [None, 1, 2]},
    "inner_n": {"type": ["integer"], "default": [None, 1, 2]},
    "note": {"type": ["string"], "enum": [None, None, ["a", "b"]]},
    "uncalled_tool": {"repeat": [None, {"within": "2h"}]},
    "boss": {"includes": [["agent"], ["agent", "intern"]]},
}
SETTINGS = {(section, key): choices for section, keys in SECTIONS.items() for key, choices in keys.items()}


def draw_settings(rng):
    """Half are sparse, since in a dense policy one feature often hides what another lets through."""
    density = rng.choice([0.4, 1])
    return {
        name: rng.choice(choices if rng.random() < density else choices[:1])
        for name, choices in SETTINGS.items()
    }


def edit_settings(rng, settings):
    """Return `settings` with one or two others, so that they give another policy."""
    while True:
        edited = settings | {
            n: rng.choice(SETTINGS[n]) for n in rng.sample(list(SETTINGS), rng.choice([1, 1, 2]))
        }
        if build_policy(edited) != build_policy(settings):
            return edited


def build_policy(settings):
    parts = {section: {} for section in SECTIONS}
    for (section, key), value in settings.items():
        if value is not None:
            parts[section][key] = value
    if parts["retry"]["class"] != "side_effecting":
        parts["retry"].pop("unknown_for", None)
        parts["idempotency"] = {}
    for rule in (parts["rule"], parts["shared_rule"]):
        if rule.get("then") == "deny":
            rule.pop("approvers", None)

    def get_list(section, required_key):
        return [parts[section]] if required_key in parts[section] else []

    tool = parts["tool"] | {key: parts[key] for key in ("retry", "repeat", "approvers")}
    for section, required_key in (("idempotency", "key"), ("concurrency", "max"), ("breaker", "failures")):
        if required_key in parts[section]:
            tool[section] = parts[section]
    tool |= {"limits": get_list("own_limit", "max"), "rules": get_list("rule", "then")}
    tools = {"t": tool, "u": parts["other_tool"]}
    if parts["uncalled_tool"]:
        tools["w"] = parts["uncalled_tool"] | {"retry": "read_only"}
    properties = {name: parts[name] for name in ("id", "n", "note")}
    properties["o"] = {"type": "object", "properties": {"n": parts["inner_n"]}}
    return {
        "version": 1,
        "roles": ROLES | {"boss": parts["boss"]},
        "defaults": {"roles": ["agent"], "schema": {"type": "object", "properties": properties}},
        "tools": tools,
        "rules": get_list("shared_rule", "then"),
        "limits": get_list("shared_limit", "max"),
        "session": parts["session"],
    }


def draw_calls(rng):
    """Return a few calls that differ little, so that a sequence repeats them and shares their counts."""
    choices = {
        "tool": ["t", "t", "t", "u"],
        "caller": CALLERS,
        "session": ["s1", "s1", "s2", None],
        "id": [UUID, UUID.upper()],
        "n": [None, 1, 1, 2, "1"],
        "note": ["a", "b"],
        "o": [{}, {"n": 1}, {"n": 2}],
    }
    first = {name: rng.choice(values) for name, values in choices.items()} | {"tool": "t"}
    variants = [first | {n: rng.choice(choices[n]) for n in rng.sample(list(choices), 2)} for _ in range(4)]
    return [
        (
            Call(
                v["tool"],
                json.dumps({n: v[n] for n in ("id", "n", "note", "o") if v[n] is not None}),
                session=v["session"],
            ),
            v["caller"],
        )
        for v in (first, first, *variants)
    ]


class DivergedError(Exception):
    """The edited engine was the stricter one in a way that shifts its later deadlines."""


class EnginePair:
    """A call that the edit stops is made on neither engine, or what it leaves unspent would be a gain."""

    def __init__(self, control, edited, clock, rng):
        self.engines, self.clock, self.rng = (control, edited), clock, rng
        self.calls = draw_calls(rng)
        self.approval_ids, self.unsettled, self.gains = [], [], []

    def run_step(self):
        steps = [
            self.make_call,
            self.advance_clock,
            self.answer_approval,
            self.resolve_effect,
            self.settle_one,
        ]
        self.rng.choices(steps, weights=[12, 2, 3, 1, 1])[0]()

    def make_call(self):
        call, caller = self.rng.choice(self.calls)
        before, after = codes = self.preview_codes(call, caller)
        if PROGRESS.get(after, 0) > PROGRESS.get(before, 0):
            self.gains.append((call, caller, codes))
        if PROGRESS.get(after, 0) != PROGRESS.get(before, 0):
            return
        decisions = [engine.evaluate(call, caller) for engine in self.engines]
        if before == "approval_required":
            ids = tuple(decision.approval_id for decision in decisions)
            if any(old != ids and set(old) & set(ids) for old in self.approval_ids):
                raise DivergedError("only one engine asked again, so the requests expire at different times")
            self.approval_ids.append(ids)
        elif before == "ok":
            self.unsettled.append(decisions)
            del decisions
            if self.rng.random() < 0.85:
                self.settle_one(-1)

    def preview_codes(self, call, caller):
        return [engine.preview(call, caller).code for engine in self.engines]

    def settle_one(self, index=0):
        if not self.unsettled:
            return
        outcome = self.rng.choice(["ok", "ok", "ok", "dropped", ToolError, TransientError, TimeoutError])
        for decision in self.unsettled.pop(index):
            if outcome == "ok":
                decision.succeed({"id": UUID})
            elif outcome != "dropped":
                decision.fail(outcome("failed"))
        del decision
        if outcome in (TransientError, TimeoutError):
            for before, after in (self.preview_codes(*call) for call in self.calls):
                if after == "circuit_open" != before:
                    raise DivergedError("a breaker that opens sooner also closes sooner")

    def advance_clock(self):
        seconds = self.rng.choice([1, 6, 6, 21, 31, 61, 301, 601, 3601])
        while seconds > 6 and self.unsettled:  # a repeat window starts when its call ends or times out
            self.settle_one()
        self.clock.now += seconds

    def answer_approval(self):
        if not self.approval_ids:
            return
        pairs = list(zip(self.engines, self.rng.choice(self.approval_ids[-3:]), strict=True))
        approver, agrees = self.rng.choice(APPROVERS), self.rng.random() < 0.6
        approvals = [engine.approvals.get(approval_id) for engine, approval_id in pairs]
        if agrees or all(approval and approval.is_for(approver) for approval in approvals):
            for engine, approval_id in pairs:
                with suppress(ApprovalError):
                    (engine.approvals.approve if agrees else engine.approvals.deny)(approval_id, by=approver)

    def resolve_effect(self):
        effects = [[e for e in engine.effects.unknown() if not e.running] for engine in self.engines]
        if effects[0] and len(effects[0]) == len(effects[1]):
            happened = self.rng.random() < 0.5
            for engine, unknown in zip(self.engines, effects, strict=True):
                engine.effects.resolve(unknown[0].id, happened=happened)


def find_gains(rng, directory, versions, sequence_count):
    """Return the calls that get further when `versions` are loaded in turn than under the first alone."""
    path = directory / "live.yaml"
    for _ in range(sequence_count):
        clock = Clock()
        path.write_text(json.dumps(versions[0]))
        options = {"store": "memory://", "clock": clock, "audit": False}
        with (
            closing(Engine.load(path, **options)) as edited,
            closing(Engine(edited.policy, **options)) as control,
        ):
            pair = EnginePair(control, edited, clock, rng)
            with suppress(DivergedError):
                for version in versions[1:]:
                    for _ in range(rng.randint(2, 20)):
                        pair.run_step()
                    path.write_text(json.dumps(version))
                    edited.reload()
                for _ in range(40):
                    pair.run_step()
            pair.unsettled.clear()
        if pair.gains:
            return pair.gains
    return []
