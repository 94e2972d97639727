"""Where diff cannot follow a change, it must say so."""

import pytest

from callgate import Call, Caller, Engine
from callgate.review.diff import calls, compare
from review.policies import load

DEFAULTS = {"roles": ["*"], "retry": "read_only"}
NEVER = [{"id": "r", "when": {"args.n": {"gt": 5}}, "then": "deny"}]
SMALL = {"type": "integer", "maximum": 2}
NULLABLE = {"type": ["integer", "null"], "default": 1}
REMEMBERS, CHECKED = {"remember": {"n": "args.n"}}, {"checks": [{"use": "is_one"}]}
SAME_AS_BEFORE = {
    "schema": {"properties": {"n": {"type": "integer"}}},
    "rules": [{"id": "same", "unless": {"args.n": {"same_as": "session.n"}}, "then": "deny"}],
}


def tool(n, **keys):
    return {"schema": {"properties": {"n": n}}, **keys}


def policies(folder, *versions):
    return [
        load(folder / f"{number}.yaml", {"defaults": DEFAULTS, "tools": tools})
        for number, tools in enumerate(versions)
    ]


def all_run(policy, arguments):
    checks = {"is_one": lambda _tool, given, _caller: given.get("n") == 1}
    engine = Engine(policy, store="memory://", checks=checks, audit=False)
    made = [Call("t", arguments, session="s"), Call("u", {"n": 1}, session="s")][: len(policy.tools)]
    return all(engine.run(call, Caller("sam"), lambda **_: None).ok for call in made)


@pytest.mark.parametrize("reader", [REMEMBERS, CHECKED], ids=["remembered", "checked"])
@pytest.mark.parametrize(
    ("before", "after", "arguments"),
    [
        (tool(SMALL | {"default": 2}, rules=NEVER), tool(SMALL | {"default": 1}, rules=NEVER), {}),
        (tool(SMALL | {"default": 1}), tool(SMALL | {"default": 1}, rules=NEVER), {}),
        (
            tool({"type": ["integer", "string"]}, coerce=True),
            tool({"type": "integer"}, coerce=True),
            {"n": "1"},
        ),
    ],
    ids=["another default", "a rule fills it in", "repaired"],
)
def test_a_value_that_is_judged_elsewhere(tmp_path, reader, before, after, arguments):
    others = {"u": SAME_AS_BEFORE} if reader is REMEMBERS else {}
    old, new = policies(tmp_path, {"t": before | reader, **others}, {"t": after | reader, **others})
    assert all_run(new, arguments) and not all_run(old, arguments)
    assert "undecided" in {change.direction for change in compare(old, new)}


def test_a_null_that_is_now_dropped_for_a_default(tmp_path):
    versions = (NULLABLE, NULLABLE | {"not": {"const": None}})
    old, new = policies(tmp_path, *({"t": tool(n, coerce=True, rules=NEVER)} for n in versions))
    assert all_run(new, {"n": None}) and not all_run(old, {"n": None})
    assert "undecided" in {change.direction for change in compare(old, new)}


def test_a_new_argument_beside_a_check_under_coerce_is_decided(tmp_path):
    schemas = ({"properties": {"n": SMALL, **more}} for more in ({"s": {"type": "string"}}, {}))
    old, new = policies(tmp_path, *({"t": {"schema": s, "coerce": True, **CHECKED}} for s in schemas))
    assert {change.direction for change in compare(old, new)} == {"narrower"}


@pytest.mark.parametrize("then", ["deny", "approve"])
def test_too_many_edits_at_once(tmp_path, monkeypatch, then):
    def version(*bounds):
        rules = [
            {"id": f"r{i}", "when": {"args.s": {"eq": f"v{i}"}, "args.n": {"gt": bound}}, "then": then}
            for i, bound in enumerate(bounds)
        ]
        return {"t": {"schema": {"properties": {"s": {"type": "string"}, "n": SMALL}}, "rules": rules}}

    monkeypatch.setattr(calls, "_MOST_WORK", 200)
    versions = version(*[0] * 8), version(*[1] * 8), version(*[-1] * 7, 1), version(*[-1] * 8)
    old, looser, one_looser, tighter = policies(tmp_path, *versions)
    assert [change.direction for change in compare(old, looser)] == ["wider"] * 3 + ["undecided"]
    assert "wider" in {change.direction for change in compare(old, one_looser)}
    assert {change.direction for change in compare(old, tighter)} == {"narrower"}
