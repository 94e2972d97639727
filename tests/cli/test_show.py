import pytest

from callgate.review import markdown

HOSTILE = r"""
version: 1
tools:
  t:
    schema: {type: object}
    roles: ["*"]
    retry: read_only
    rules: [{id: r, when: {args.a: {eq: "| <img src=x> [bold]x[/] @all \u202e\e[2J"}}, then: deny}]
"""


@pytest.fixture
def show(callgate, root):
    return lambda *words: callgate("show", str(root / "policies" / "orders"), "--format", "markdown", *words)


def test_a_row_names_included_roles_rules_and_limits(show):
    (row,) = (line for line in show().stdout.splitlines() if line.startswith("| refund_order"))
    _, callers, terms = row.strip("| ").split(" | ")
    assert callers == "manager<br>support"
    assert {"daily-refunds: at most 2000 of args.amount in 1d per tenant", "approved by manager"} < set(
        terms.split("<br>")
    )
    assert "large-refund: ask for approval when args.amount is over 500" in terms


def test_a_role_sees_only_its_tools(show):
    support, manager = (show("--role", role).stdout for role in ("support", "manager"))
    assert ("lookup_order" in support, "cancel_order" in support) == (True, False)
    assert manager == show().stdout


def test_a_misspelt_role_is_refused(show):
    result = show("--role", "suport")
    assert result.exit_code == 2
    assert "did you mean 'support'?" in result.stderr


def test_a_role_without_tools_is_told_so(callgate):
    assert "may call no tool" in callgate("show", "policy.yaml", "--role", "guest").stdout


def test_every_key_can_be_shown(callgate, root):
    result = callgate("show", str(root / "tests" / "policy" / "every_key.yaml"), env={"COLUMNS": "300"})
    assert result.exit_code == 0
    assert "paused for" in result.stdout


def test_policy_text_stays_text(callgate, write):
    write("policy.yaml", HOSTILE)
    table = callgate("show", "policy.yaml", env={"COLUMNS": "200"}).stdout
    page = callgate("show", "policy.yaml", "--format", "markdown").stdout
    assert "[bold]x[/]" in table
    assert r"\| \<img src=x\> \[bold\]x\[/\] `@all`" in page
    assert not {"\x1b", "\u202e"} & set(table + page)


@pytest.mark.parametrize(
    ("text", "inert"),
    [
        ("refund_order", "refund_order"),
        ("_a_ *b*", r"\_a\_ \*b\*"),
        ("a`b", "a&#96;b"),
        ("see #12 https://a.example", "see `#12` `https://a.example`"),
        ("- item", r"\- item"),
        ("1. item", r"1\. item"),
    ],
)
def test_markdown_is_made_inert(text, inert):
    assert markdown.text(text) == inert
