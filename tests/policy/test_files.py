"""Folders, includes, files as people save them, and the limits on a file."""

from pathlib import Path

import pytest

from callgate.errors import PolicyError
from callgate.policy.documents import MAX_BYTES, parse_document
from callgate.policy.loader import load_policy


def tool(name, extra=""):
    keys = "    schema: {type: object}\n    roles: [a]\n    retry: read_only\n"
    return f"version: 1\ntools:\n  {name}:\n{keys}{extra}"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write


def only_problem(path):
    with pytest.raises(PolicyError) as raised:
        load_policy(path)
    [problem] = raised.value.problems
    return problem


TEXT = tool("查询", "    description: Crème brûlée\n")


@pytest.mark.parametrize(
    "data",
    [
        *[TEXT.encode(encoding) for encoding in ["utf-8-sig", "utf-16", "utf-16-be", "utf-16-le"]],
        *[TEXT.replace("\n", ending).encode() for ending in ["\r\n", "\r", "  \n"]],
        *[(TEXT + tail).encode() for tail in ["---\n", "...\n", "---\n# nothing\n"]],
        TEXT.rstrip().encode(),
    ],
)
def test_a_file_loads_alike_however_it_was_saved(write, data):
    clean = load_policy(write("p.yaml", TEXT))
    assert load_policy(write("p.yaml", data)).tools == clean.tools
    assert clean.tools["查询"].description == "Crème brûlée"


def test_a_legacy_encoding_is_refused_at_its_line(write):
    problem = only_problem(write("p.yaml", tool("a", "    description: Crème\n").encode("cp1252")))
    assert (problem.source.line, problem.fix) == (7, "save the file as UTF-8")


def test_a_folder_is_its_yaml_files_less_tests_and_hidden_names(write):
    write("p/a.yaml", "---\n" + tool("a"))
    write("p/deep/er/b.yml", tool("b").removeprefix("version: 1\n"))
    write("p/later.yaml", "# nothing yet\n")
    for skipped in ["a.test.yaml", "a.test.yml", ".draft.yaml", ".git/c.yaml", "notes.txt"]:
        write(f"p/{skipped}", "[broken")
    policy = load_policy("p")
    assert list(policy.tools) == ["a", "b"]
    assert policy.tools["b"].source.file == str(Path("p/deep/er/b.yml"))


def test_defaults_stay_in_their_file(write):
    write("p/a.yaml", tool("a", "defaults: {timeout: 1s}\n"))
    write("p/b.yaml", tool("b"))
    assert [tool.timeout for tool in load_policy("p").tools.values()] == [1, 30]


def test_includes_load_once_through_cycles_and_diamonds(write):
    write("base/a.yaml", tool("a", "include: [../prod.yaml]\nroles: {a: {}}\n"))
    write("extra.yaml", "include: [base/a.yaml]\nroles: {a: {}, b: {includes: [a]}}\n")
    policy = load_policy(write("prod.yaml", "include: [base, extra.yaml]\nrules: [{id: stop, then: deny}]\n"))
    assert [rule.id for rule in policy.tools["a"].rules] == ["stop"]
    assert policy.roles == {"a": {"a"}, "b": {"a", "b"}}
    assert len(policy.files) == 3


def test_an_included_policy_has_its_own_schema_folder_which_the_digest_covers(write):
    write("base/tools/a.yaml", tool("a").replace("{type: object}", "{$ref: ../a.json}"))
    write("base/a.json", '{"type": "object"}')
    before = load_policy(write("prod/p.yaml", "include: [../base]\n"))
    assert Path(before.files[-1]).name == "a.json"
    assert load_policy("prod/p.yaml").digest == before.digest
    write("base/a.json", '{"type": "object", "maxProperties": 1}')
    assert load_policy("prod/p.yaml").digest != before.digest


@pytest.mark.parametrize(
    ("path", "cause"),
    [("absent", "cannot read"), ("a\0b", "cannot read"), (".", "no policy files"), ("", "path is empty")],
)
def test_a_path_with_no_policy_is_a_policy_error(write, path, cause):
    assert cause in only_problem(path).cause


def doubling(first, levels):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(levels))


TOO_MUCH = {
    "bytes": ("#" * (MAX_BYTES + 1), "larger than 16 MiB"),
    "depth": ("[" * 100_000, "more than 100 levels"),
    "depth by alias": (f"a: &a {'[' * 60}{']' * 60}\nb: {'[' * 60}*a{']' * 60}", "more than 100 levels"),
    "aliased values": (doubling("x", 60), "aliases add more than"),
    "aliased text": (doubling("x" * 100_000, 10), "aliases add more than"),
    "digits": ("a: " + "9" * 100_000, "not a finite number"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_a_file_past_a_limit_is_refused(write, name):
    text, cause = TOO_MUCH[name]
    assert cause in only_problem(write("p.yaml", text)).cause


@pytest.mark.parametrize("text", ["[" * 100 + "]" * 100, doubling("x", 16)])
def test_a_file_within_the_limits_is_read(text):
    document = parse_document(text.encode(), "p.yaml")
    assert document.root
    assert not document.problems


def test_the_deepest_condition_loads(write):
    condition = "{not: " * 95 + "{args.a: {eq: 1}}" + "}" * 95
    policy = load_policy(write("p.yaml", tool("a", f"rules: [{{id: r, then: deny, when: {condition}}}]")))
    assert policy.tools["a"].rules[0].when.part
