"""Proofs about line breaks, path spellings and long lists, and their work budget."""

from itertools import product
from random import Random

import pytest

from callgate.checks.lowering import passes_schema
from callgate.policy.schema.validator import matcher
from callgate.review.proof import algebra, examples, prover, satisfiable
from callgate.review.proof.automata import Automaton
from callgate.review.proof.walks import build_walk
from checks.test_conditions import clause


def build_allow_rule(*test):
    return passes_schema(None, clause("args.x", *test))


def build_deny_rule(*test):
    return passes_schema(clause("args.x", *test), None)


def build_pattern_schema(pattern):
    return {"type": "string", "pattern": pattern}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (build_deny_rule("matches", "^a"), build_deny_rule("matches", "^ab"), False),
        (build_deny_rule("matches", "^a.*$"), build_deny_rule("matches", "^a"), False),
        (build_deny_rule("matches", "^a"), build_deny_rule("starts_with", "a"), False),
        (build_deny_rule("starts_with", "a"), build_deny_rule("matches", "^a"), True),
        (build_deny_rule("matches", r"a\z"), build_deny_rule("matches", "a$"), True),
        (build_allow_rule("matches", "^a$"), build_allow_rule("matches", "(?m)^a$"), False),
        (build_allow_rule("matches", "(?s)^a.$"), build_allow_rule("matches", "^a.$"), True),
        (build_allow_rule("under", ("/public",)), build_deny_rule("under", ("/secret",)), False),
        (build_allow_rule("under", ("/Secret",)), build_deny_rule("under", ("/secret",)), True),
        (build_deny_rule("under", ("/Caf\u00e9",)), build_deny_rule("under", ("/cafe\u0301/a",)), False),
        (build_allow_rule("host_in", ("*.a.b.test",)), build_allow_rule("host_in", ("*.b.test",)), False),
        (build_allow_rule("host_in", ("*.b.test",)), build_allow_rule("host_in", ("*.a.b.test",)), True),
    ],
)
def test_a_call_passes_the_first_rule_and_fails_the_second(first, second, expected):
    assert satisfiable([first], [second], {}) is expected


def test_proofs_on_flags_and_literal_lists_agree_with_the_validator():
    random = Random(3)
    texts = ["".join(letters) for length in range(5) for letters in product("abA\n", repeat=length)]
    pieces = ["a", "b", "(?:a|ab|bb)", "^", "$", "(?m:^)", "(?m:$)", r"\n", r"\b", "(?-i:a)"]

    def generate_pattern():
        return random.choice(["", "", "(?i)", "(?m)"]) + "".join(
            random.choices(pieces, k=random.randint(1, 3))
        )

    for _ in range(300):
        required, forbidden = generate_pattern(), generate_pattern()
        answer = satisfiable([build_pattern_schema(required)], [build_pattern_schema(forbidden)], {})
        has_text = any(matcher(required)(text) and not matcher(forbidden)(text) for text in texts)
        assert answer is True if has_text else answer is not None, (required, forbidden)


@pytest.mark.parametrize("build_rule", [build_allow_rule, build_deny_rule])
@pytest.mark.parametrize(
    ("name", "template", "ignore_case"),
    [("host_in", "*.h{}.example", False), ("under", "/srv/d{}", False), ("in", "value{}", True)],
)
def test_an_edit_to_a_long_list_takes_little_work(monkeypatch, build_rule, name, template, ignore_case):
    monkeypatch.setattr(prover, "MAX_STEPS", 50_000)
    items = tuple(map(template.format, range(1200)))
    rules = [build_rule(name, listed, ignore_case) for listed in (items[1:], items)]
    narrow, wide = rules if build_rule is build_allow_rule else reversed(rules)
    assert satisfiable([narrow], [wide], {}) is False
    assert next(examples([wide], [narrow], {}), None) is not None


@pytest.mark.parametrize(
    "every",
    [
        [{"anyOf": [{"pattern": f"a{index}"}, {"pattern": f"b{index}"}]} for index in range(12)],
        [{"not": {"pattern": f"h{index}$"}} for index in range(100)],
        [{"type": "integer", "not": {"enum": list(range(0, 1000, 2))}}],
    ],
)
def test_a_question_over_the_budget_is_undecided(monkeypatch, every):
    monkeypatch.setattr(algebra, "canonicalize", lambda *_, **__: pytest.fail("the algebra has no timeout"))
    assert satisfiable(every, [], {}) is not False
    monkeypatch.setattr(prover, "MAX_STEPS", 10)
    assert satisfiable(every, [], {}) is None


def test_a_cached_walk_is_charged_like_a_new_one():
    demands = ((Automaton("^(ab|c)+$"), True), (Automaton("cc"), False))
    first_steps, second_steps = [], []
    assert build_walk(demands, first_steps.append) is build_walk(demands, second_steps.append)
    assert sum(first_steps) == sum(second_steps) > 0
