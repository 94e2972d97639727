import gzip
import json
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from callgate import Call, Caller, Engine
from callgate.cli import main
from callgate.policy.loader import load_policy
from callgate.review import drafting
from callgate.review.drafting import Definition, DraftError, draft_policy, write_files

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
LONG = {"type": "object", "properties": {f"a{n}": {"type": "string"} for n in range(20)}}
FUNCTION = {"name": "weather", "description": "Look outside.", "parameters": SCHEMA}
MCP = {"name": "weather", "description": "Look outside.", "inputSchema": SCHEMA}
ANTHROPIC = {"name": "weather", "description": "Look outside.", "input_schema": SCHEMA}
BEDROCK = {"toolSpec": MCP | {"inputSchema": {"json": SCHEMA}}}
GEMINI = FUNCTION | {"parameters": SCHEMA | {"type": "OBJECT", "properties": {"city": {"type": "STRING"}}}}
SOURCES = {
    "responses": [{"type": "function", **FUNCTION, "strict": True}],
    "chat": {"model": "m", "messages": [], "tools": [{"type": "function", "function": FUNCTION}]},
    "tool search": {"input": [{"role": "user"}, {"type": "tool_search_output", "tools": [FUNCTION]}]},
    "request log": [{"model": "m", "tools": [FUNCTION]}] * 3,
    "legacy": {"functions": [FUNCTION], "function_call": "auto"},
    "batch": {"custom_id": "1", "body": {"tools": [{"type": "function", "function": FUNCTION}]}},
    "anthropic": {"tools": [ANTHROPIC | {"type": "custom"}]},
    "gemini": {"tools": [{"functionDeclarations": [GEMINI]}], "toolConfig": {"functionCallingConfig": {}}},
    "gemini sdk": {"function_declarations": [GEMINI | {"parameters_json_schema": None}], "retrieval": None},
    "gemini json": {"name": "weather", "description": "Look outside.", "parametersJsonSchema": SCHEMA},
    "bedrock": {"toolConfig": {"tools": [BEDROCK, {"cachePoint": {"type": "default"}}]}},
    "bedrock text": {"toolSpec": MCP | {"inputSchema": {"json": json.dumps(SCHEMA)}}},
    "mcp": {"tools": [MCP]},
    "json-rpc": {"jsonrpc": "2.0", "id": 1, "result": {"tools": [MCP]}},
    "by server": {"forecasts": [MCP]},
    "single": FUNCTION,
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def callgate(*words, **options):
    return CliRunner().invoke(main, words, catch_exceptions=False, **options)


def init(source, *words):
    data = source if isinstance(source, bytes) else json.dumps(source)
    return callgate("init", "--from", "-", *words, input=data)


def tree():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def judge(folder="policy"):
    engine = Engine.load(folder, store="memory://", audit=False)
    return lambda tool, arguments: engine.preview(Call(tool, arguments), Caller("c", roles=["agent"])).code


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_every_format_gives_the_same_policy(source):
    result = init(source)
    assert result.output == init(FUNCTION, "--out", "plain").output.replace("plain", "policy")
    assert Path("policy/policy.yaml").read_bytes() == Path("plain/policy.yaml").read_bytes()
    tool = load_policy("policy").tools["weather"]
    assert (tool.description, tool.schema, tool.roles) == ("Look outside.", SCHEMA, frozenset())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_json_lines_in_any_encoding(encoding):
    lines = [json.dumps(FUNCTION | {"name": name}, ensure_ascii=False) for name in ("météo", "b")]
    Path("tools.jsonl").write_bytes("\r\n\r\n".join(lines).encode(encoding))
    assert callgate("init", "--from", "tools.jsonl").exit_code == 0
    assert list(load_policy("policy").tools) == ["météo", "b"]


def test_a_namespace_or_toolset_is_part_of_the_name():
    init([{"type": "namespace", "name": "crm", "tools": [FUNCTION]}, ANTHROPIC | {"toolset_name": "sky"}])
    assert list(load_policy("policy").tools) == ["crm.weather", "sky.weather"]


def test_only_the_servers_hints_lift_side_effecting():
    hints = [{"readOnlyHint": True}, {"idempotent_hint": True}, {"readOnlyHint": "false"}, None]
    init([MCP | {"name": f"get{n}", "annotations": hint} for n, hint in enumerate(hints)])
    assert re.findall(r"^    retry: (.*)", Path("policy/policy.yaml").read_text("utf-8"), re.M) == [
        "read_only  # the server's readOnlyHint; confirm it",
        "idempotent  # the server's idempotentHint; confirm it",
        "side_effecting",
        "side_effecting",
    ]


@pytest.mark.parametrize(
    ("roles", "code"), [([], "forbidden"), (["x"], "forbidden"), (["1e3", "agent"], "ok"), (["*"], "ok")]
)
def test_only_the_given_roles_may_call(roles, code):
    init(FUNCTION, *(f"--role={role}" for role in roles))
    assert judge()("weather", {"city": "Oslo"}) == code


def test_what_is_left_out_is_named_and_stops_nothing():
    left_out = {
        "sql": {"type": "custom", "name": "sql"},
        "grep": {"type": "custom", "custom": {"name": "grep"}},
        "web_search": {"type": "web_search"},
        "bash": {"type": "bash_20250124", "name": "bash"},
        "googlesearch": {"googleSearch": {}},
        "grounding": {"systemTool": {"name": "grounding"}},
        "weather": FUNCTION | {"parameters": {}},
        "remote": {"name": "remote", "parameters": {"properties": {"a": {"$ref": "https://a.invalid/s"}}}},
        "file": {"name": "file", "parameters": {"$ref": "near.json"}},
        "listy": {"name": "listy", "parameters": {"type": "array"}},
        "deep": {"name": "deep", "parameters": json.loads('{"not":' * 150 + "{}" + "}" * 150)},
        "two\\nlines": {"name": "two\nlines"},
        "the number 7": 7,
    }
    Path("near.json").write_text("{}")
    result = init({"tools": [FUNCTION, *left_out.values(), MCP | {"name": "last"}], "nextCursor": "2"})
    assert result.exit_code == 0
    assert list(load_policy("policy").tools) == ["weather", "last"]
    for text in (result.output, Path("policy/policy.yaml").read_text("utf-8")):
        for name in [*left_out, "nextCursor"]:
            assert re.search(f"not imported: .*{re.escape(name)}", text), name


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "no tool definition"),
        (b"[]", "no tool definition"),
        (b'{"tools": [', "line 1 column 12"),
        (b"\x1f\x8b\x08\xff", "not UTF-8"),
        pytest.param(b"[" * 100_000, "nests too deeply", id="deep"),
        ([{"type": "web_search"}], "web_search"),
        ({"messages": [{"role": "user", "name": "bob", "content": "hi"}]}, "'role'"),
        ({"name": "app", "dependencies": {}}, "'dependencies'"),
        ({"name": "t", "input": SCHEMA}, "'input'"),
        ({"jsonrpc": "2.0", "error": {"message": "log in"}}, "log in"),
    ],
)
def test_nothing_importable_writes_nothing(source, cause):
    result = init(source)
    assert (result.exit_code, tree()) == (2, {})
    assert cause in result.output


MENDS = [  # an argument's schema, values that pass, values that do not, and the kind of note
    ({"type": "STRING", "nullable": True, "enum": ["a"]}, ["a", None], ["b"], None),
    ({"any_of": [{"type": "INTEGER"}], "nullable": True}, [1, None], ["b"], None),
    ({"type": "ARRAY", "minItems": "1", "max_items": "1", "items": None}, [[1]], [[], [1, 2]], None),
    ({"type": "INTEGER", "format": "enum", "enum": ["101"]}, [101], ["101", 1], None),
    ({"type": "tuple", "items": {"type": "float"}, "optional": True}, [[1.5]], [["a"]], None),
    ({"type": "any"}, [1, "a"], [], None),
    ({"type": "dict", "properties": {}}, [{"k": 1}], [1], None),
    ({"type": "object", "properties": {}, "additionalProperties": False}, [{}], [{"k": 1}], None),
    ({"type": "object", "properties": {"k": {"type": "int", "required": True}}}, [{"k": 1}], [{}], None),
    ({"type": "object", "properties": {"k": {}, "required": ["k"]}}, [{"k": 1}], [{}], None),
    (
        {"type": "object", "properties": {"k": {}}, "required": ["j", "j"]},
        [{"j": 1}],
        [{}, {"j": 1, "i": 1}],
        None,
    ),
    ({"type": "object", "properties": {"k": {}}, "anyOf": [{"required": ["j"]}]}, [{"j": 1}], [{}], None),
    ({"type": "number", "minimum": 0, "exclusiveMinimum": True, "maximum": float("inf")}, [1], [0], None),
    (
        {"type": "array", "items": [{"type": "string"}], "additionalItems": False},
        [["a"]],
        [[1], ["a", "b"]],
        None,
    ),
    ({"type": "string", "format": "datetime"}, ["2030-01-31T10:00:00Z"], ["soon"], "assumed"),
    ({"type": "string", "format": "dates"}, ["soon"], [1], "loosened"),
    ({"type": "string", "pattern": "^(?!x)"}, ["a", "x"], [1], "loosened"),
    ({"not": {"pattern": "(?=x)"}}, ["a"], [], "loosened"),
    ({"type": "string", "oneOf": [{"pattern": "(?=x)"}, {"pattern": "y"}]}, ["y"], [], "loosened"),
    ({"type": "string", "if": {"pattern": "(?=x)"}, "then": {"maxLength": 1}}, ["abc"], [], "loosened"),
    (
        {"type": "object", "patternProperties": {"(?=x)": {}}, "additionalProperties": False},
        [{"x": 1}],
        [],
        "loosened",
    ),
    ({"type": "integer", "positive": True}, [-1], ["a"], "loosened"),
    ({"maxLength": 1}, ["a"], ["ab", 1], "assumed"),
    ({"type": "Widget", "maxLength": 1}, [1], ["ab"], "loosened"),
]


@pytest.mark.parametrize(("schema", "good", "bad", "kind"), MENDS)
def test_dialects_are_mended(schema, good, bad, kind):
    result = init({"name": "t", "parameters": {"properties": {"a": schema}}}, "--role", "agent")
    code = judge()
    assert [code("t", {"a": v}) for v in good + bad] == ["ok"] * len(good) + ["invalid_arguments"] * len(bad)
    for text in (result.output, Path("policy/policy.yaml").read_text("utf-8")):
        assert set(re.findall("(loosened|assumed):", text)) == {kind} - {None}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (None, {}, {"a": 1}),
        ({"type": "object", "properties": {}}, {}, {"a": 1}),
        ({"a": {"type": "string", "required": True}}, {"a": "x"}, {}),
        ({"type": {"type": "string"}, "description": "str"}, {"type": "x"}, {"description": 1}),
        ({"image": "...", "force": False}, {"image": "x"}, {"other": 1}),
        ({"properties": {"a": {"ref": "#/defs/A"}}, "defs": {"A": {"type": "STRING"}}}, {"a": "x"}, {"a": 1}),
    ],
)
def test_roots_are_mended(schema, good, bad):
    init({"name": "t", "parameters": schema}, "--role", "agent")
    assert (judge()("t", good), judge()("t", bad)) == ("ok", "invalid_arguments")


def test_text_stays_text():
    names = [
        "1e3",
        "0o7",
        "null",
        "<<",
        "“q”",
        "a: b",
        "a #b",
        "*a",
        "- a",
        "~",
        "No",
        "x-a",
        "a：b",
        "😀",
        "\\",
    ]
    texts = [*names, "a\ntools: {}", "\x1b[2J\x00\x7f\x85\u2028\ufeff\U000e0001", " a\xa0", "a\\\u2028"]
    schemas = [{"type": "object", "properties": {text: {"const": text}}} for text in texts]
    tools = [
        {"name": name, "description": text, "parameters": schema}
        for name, text, schema in zip(names + list("abcd"), texts, schemas, strict=True)
    ]
    noisy = {"name": "noisy", "description": "cut \ud83d", "parameters": {"type": "object", texts[-4]: 1}}
    result = init([*tools, noisy, {"type": texts[-3]}])
    assert result.output.replace("\n", "").isprintable()
    *loaded, last = load_policy("policy").tools.values()
    assert [(t.name, t.description, t.schema) for t in loaded] == [tuple(t.values()) for t in tools]
    assert last.description == "cut ?"


def test_schema_files_have_safe_distinct_names():
    names = ["../../up", "C:\\up", "Read", "read", "read-2", "CON", "nul.txt", "天气", "..", "x" * 200]
    init([{"name": name, "parameters": LONG | {"title": name}} for name in names])
    files = [path.name for path in Path("policy/schemas").iterdir()]
    assert len(files) == len(names) == len(tree()) - 3
    assert all(re.fullmatch(r"(?!(con|nul)\.)[a-z0-9_-]{1,70}\.json", name) for name in files)
    assert [tool.schema["title"] for tool in load_policy("policy").tools.values()] == names


@pytest.mark.parametrize("taken", ["policy/policy.yaml", "policy/schemas/b.json", "policy/schemas", "policy"])
def test_nothing_is_written_if_a_target_exists(taken):
    Path(taken).parent.mkdir(parents=True, exist_ok=True)
    Path(taken).write_text("mine")
    before = tree()
    result = init([{"name": name, "parameters": LONG} for name in "ab"])
    assert (result.exit_code, tree()) == (2, before)


def test_a_draft_that_does_not_load_is_taken_away():
    with pytest.raises(DraftError, match="does not load"):
        write_files({"schemas/a.json": "{}", "policy.yaml": "version: 1"}, Path("new/folder"))
    assert tree() == {}


def test_many_tools_are_spread_over_files(monkeypatch):
    monkeypatch.setattr(drafting.policy, "FILE_BYTES", 300)
    draft = draft_policy([Definition(name, "", SCHEMA, "read_only") for name in "abcde"], ["agent"])
    write_files(draft.files, Path("policy"))
    assert len(draft.files) > 1
    assert list(load_policy("policy/policy.yaml").tools) == list("abcde")


@pytest.mark.parametrize("words", [[], ["--role", "null", "--out", "my policy"], ["--role", "*"]])
def test_the_example_passes_the_commands_that_it_prints(words):
    check, test, _ = (
        shlex.split(line) for line in re.findall("  callgate (.*)", callgate("init", *words).output)
    )
    assert callgate(*check).exit_code == 0
    assert callgate(*test).output == "3 passed, 0 failed\n"


def test_every_public_definition_is_imported_and_keeps_its_verdicts(public_data):
    files = ("bfcl.jsonl.gz", "mcp-tools.jsonl.gz")
    rows = [
        json.loads(line)
        for f in files
        for line in gzip.decompress((public_data / f).read_bytes()).splitlines()
    ]
    domains = json.loads((public_data / "tau-tools.json").read_bytes())
    rows += [{"tool": tool["function"]} for tools in domains.values() for tool in tools]
    tools = [row["tool"] | {"name": f"{row['tool']['name']}.{n}"} for n, row in enumerate(rows)]
    assert "not imported" not in init(tools, "--role", "agent").output
    assert f"ok ({len(tools)} tools" in callgate("check", "policy").output
    code = judge()
    for tool, row in zip(tools, rows, strict=True):
        for call in row.get("calls", ()):
            if not call.get("extra_keys"):
                assert (code(tool["name"], call["arguments"]) == "ok") == call["valid"], row["id"]
