"""A limit's id keeps its count across edits."""

import pytest

from support import code, write_policy

LIMIT = "{id: daily, tools: [refund], max: 100, sum: args.amount, every: 24h, per: tenant}"
ANONYMOUS = LIMIT.replace("id: daily, ", "")


def build_policy(*limits):
    return f"tools: {{refund: {{repeat: 99}}, credit: {{}}}}\nlimits: [{', '.join(limits)}]"


@pytest.fixture
def reload(tmp_path):
    def reload(engine, *limits):
        write_policy(tmp_path / "policy.yaml", build_policy(*limits))
        engine.reload()

    return reload


def spend(engine, amount):
    return code(engine, "refund", {"amount": amount})


@pytest.mark.parametrize("starts_with_id", [True, False])
@pytest.mark.parametrize("per", ["tenant", "session", "args.amount"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("24h", "48h"),
        ("24h", "1h"),
        ("[refund]", "[refund, credit]"),
        ("[refund]", '["ref*"]'),
        ("max: 100", "max: 100, when: {args.amount: {gt: 0}}"),
    ],
)
def test_spending_survives_an_edit(load, reload, starts_with_id, per, old, new):
    limit = LIMIT.replace("tenant", per)
    engine = load(build_policy(limit if starts_with_id else ANONYMOUS.replace("tenant", per)))
    assert spend(engine, 60) == "ok"
    for edited in (limit, limit.replace(old, new)):
        reload(engine, edited)
        assert spend(engine, 60) == "budget_exhausted"


def test_spending_from_before_and_after_the_id_adds_up_exactly(load, reload, clock):
    engine = load(build_policy(ANONYMOUS))
    spend(engine, 60)
    clock.now += 3600
    reload(engine, LIMIT)
    assert [spend(engine, amount) for amount in (30, 11, 10, 1)] == ["ok", "budget_exhausted"] * 2
    clock.now += 23 * 3600
    assert [spend(engine, amount) for amount in (61, 60)] == ["budget_exhausted", "ok"]


def test_a_new_limit_with_the_old_terms_is_counted_apart(load, reload, clock):
    engine = load(build_policy(LIMIT))
    reload(engine, LIMIT.replace("24h", "1h").replace("100", "40"), ANONYMOUS)
    codes = []
    for _ in range(3):
        codes.append(spend(engine, 40))
        clock.now += 3600
    assert codes == ["ok", "ok", "budget_exhausted"]


def test_spending_survives_when_a_new_limit_takes_the_old_terms(load, reload):
    engine = load(build_policy(ANONYMOUS))
    spend(engine, 100)
    reload(engine, LIMIT)
    reload(engine, LIMIT.replace("24h", "48h"), ANONYMOUS.replace("100", "1000"))
    assert spend(engine, 1) == "budget_exhausted"
