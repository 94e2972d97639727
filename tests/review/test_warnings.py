import json
from pathlib import Path

import pytest

from callgate.policy.loader import load_policy
from callgate.review.warnings import find_warnings
from callgate.review.warnings.anchors import unanchored

ROOT = Path(__file__).parents[2]
POLICY = """\
version: 1
defaults:
  roles: [agent]
  retry: read_only
  schema:
    type: object
    required: [amount, to, plan]
    properties:
      amount: {type: integer, minimum: 1, maximum: 100}
      to: {type: string}
      plan: {enum: [free, paid]}
      tip: {type: number}
      fee: {type: number, default: 0}
      note: {type: string}
tools:
  browse: {marks: [untrusted]}
  pay: {%s}
"""


def rule(conditions, then="deny"):
    return f"rules: [{{id: r, then: {then}, {conditions}}}]"


def argument(schema):
    return f"schema: {{type: object, required: [a], properties: {{a: {schema}}}}}"


@pytest.fixture
def warnings(tmp_path):
    def warnings(text):
        (tmp_path / "policy.yaml").write_text(text)
        return find_warnings(load_policy(tmp_path / "policy.yaml"))

    return warnings


EFFECT = "retry: side_effecting"
CASES = [  # a kind, a tool that earns it, and tools that mend it
    ("never-fires", rule("when: {args.amount: {gt: 100}}"), [rule("when: {args.amount: {gt: 99}}")]),
    (
        "never-fires",
        rule("unless: {caller.roles: {has: agent}}"),
        [rule("unless: {caller.roles: {has: boss}}")],
    ),
    (
        "never-passes",
        rule("when: {args.amount: {gt: 0}}"),
        [rule("when: {args.amount: {gt: 0}}", "approve"), rule("message: Off."), "roles: []"],
    ),
    (
        "never-passes",
        argument("{type: integer, minimum: 5, maximum: 4}"),
        [argument("{type: integer, minimum: 5, maximum: 5}")],
    ),
    (
        "unanchored-pattern",
        argument("{type: string, pattern: 'ORD-[0-9]+'}"),
        [argument("{type: string, pattern: '^ORD-[0-9]+$'}"), argument("{type: string, not: {pattern: x}}")],
    ),
    (
        "unanchored-match",
        rule("unless: {args.to: {matches: '^ACC-[0-9]+'}}"),
        [rule("unless: {args.to: {matches: '^ACC-[0-9]+$'}}"), rule("when: {args.to: {matches: evil}}")],
    ),
    (
        "optional-argument",
        rule("when: {args.tip: {gt: 5}}"),
        [rule("when: {args.tip: {present: true, gt: 5}}"), rule("when: {args.fee: {gt: 5}}")],
    ),
    (
        "optional-argument",
        "limits: [{max: 9, every: 1h, sum: args.tip}]",
        ["limits: [{max: 9, every: 1h, sum: args.tip, when: {args.tip: {present: true}}}]"],
    ),
    (
        "optional-argument",
        f"{EFFECT}, idempotency: {{key: [args.tip]}}",
        [f"{EFFECT}, idempotency: {{key: [args.fee]}}"],
    ),
    (
        "free-text",
        EFFECT,
        [
            f"{EFFECT}, repeat: {{ignore: [args.note]}}",
            f"{EFFECT}, idempotency: {{key: [args.to]}}",
            f"{EFFECT}, limits: [{{max: 1, every: 1h, per: args.to}}]",
            f"{EFFECT}, {rule('message: Confirm.', 'approve')}",
            f"{EFFECT}, schema: {{type: object, properties: {{text: {{type: string}}}}}}",
        ],
    ),
    ("free-text", f"{EFFECT}, limits: [{{max: 1, every: 1h, per: args.to, mode: shadow}}]", []),
    (
        "unknown-format",
        argument("{type: string, format: phone}"),
        [argument("{type: string, format: email}"), argument("{type: integer, format: int64}")],
    ),
    (
        "look-alike",
        rule("unless: {args.to: {eq: caller.email}}"),
        [rule("unless: {args.to: {same_as: caller.email}}"), rule("when: {args.to: {eq: session.log}}")],
    ),
    ("look-alike", rule("unless: {caller.role: {eq: boss}}"), [rule("unless: {caller.team: {eq: boss}}")]),
    (
        "look-alike",
        rule("when: {session.marks: {has: untrustd}}"),
        [rule("when: {session.marks: {has: untrusted}}"), rule("when: {session.marks: {has: pii}}")],
    ),
    (
        "outside-enum",
        rule("when: {args.plan: {in: [free, Paid]}}"),
        [rule("when: {args.plan: {in: [Paid], ignore_case: true}}")],
    ),
]


@pytest.mark.parametrize(("kind", "slip", "mended"), CASES)
def test_a_slip_gets_one_warning_and_its_mending_none(warnings, kind, slip, mended):
    assert [(k, problem.source.line) for problem, k in warnings(POLICY % slip).items()] == [(kind, 17)]
    for tool in mended:
        assert warnings(POLICY % tool) == {}, tool


def test_a_value_outside_the_enum_is_not_also_a_rule_that_never_fires(warnings):
    ((problem, kind),) = warnings(POLICY % rule("when: {args.plan: {eq: payd}}")).items()
    assert (kind, problem.fix) == ("outside-enum", "did you mean 'paid'?")


def test_a_shared_rule_is_dead_only_if_it_is_dead_in_every_tool(warnings):
    shared = "rules: [{id: big, when: {args.amount: {gt: 500}}, then: deny}]\n"
    assert list(warnings(POLICY % "" + shared).values()) == ["never-fires"]
    unbounded = "schema: {type: object, required: [amount], properties: {amount: {type: number}}}"
    assert warnings(POLICY % unbounded + shared) == {}


def test_a_schema_file_is_warned_of_once_and_in_place(warnings, tmp_path):
    schema = {
        "type": "object",
        "properties": {"id": {"pattern": "[a-z]+", "type": "string"}, "next": {"$ref": "#"}},
    }
    (tmp_path / "s.json").write_text(json.dumps(schema, indent=1))
    (problem,) = warnings(POLICY % "schema: {$ref: s.json}" + "  more: {schema: {$ref: s.json}}\n")
    assert (Path(problem.source.file).name, problem.source.line) == ("s.json", 5)


@pytest.mark.parametrize("folder", sorted((ROOT / "policies").glob("*/")), ids=lambda folder: folder.name)
def test_the_ready_policies_get_no_warning(folder):
    assert find_warnings(load_policy(folder)) == {}


@pytest.mark.parametrize("pattern", ["abc", "^abc", "abc$", "^a|b$", r"^a\$", "[$^]", "^(a|b)", "(^a|b)$"])
def test_a_loose_pattern_is_found(pattern):
    assert unanchored(pattern)


@pytest.mark.parametrize(
    "pattern", ["^abc$", "^(a|b)$", "^a$|^b$", "(?i)^a$", "^https://", r"\.pdf$", "^a.*", r"\S", "^[|)]$"]
)
def test_a_pattern_that_says_what_it_means_is_left_alone(pattern):
    assert unanchored(pattern) is None
