"""What a tool's `output` leaves of an MCP result."""

import asyncio
import json

import pytest
from mcp_types import CallToolResult, ImageContent, TextContent

from callgate import Call, Caller, Engine
from callgate_plugins.mcp import answer
from gateway.harness import tool, write_policy

PRECISE = '{\n  "rate": 1.234567890123456789012,\n  "price": 19.90\n}\n'
REDACTS = {"redact": ["password"], "patterns": ["sk-[a-z]+"]}


@pytest.fixture
def filtered(tmp_path):
    def run(output, text, *blocks, **fields):
        async def dispatch(*_):
            return CallToolResult(content=[TextContent(text=text), *blocks], **fields)

        engine = Engine.load(write_policy(tmp_path / "policy.yaml", read=tool(output=output)), audit=False)
        return asyncio.run(answer(engine, Call("read"), Caller("sam", ["dev"]), None, dispatch))

    return run


@pytest.mark.parametrize(
    ("output", "text", "sent"),
    [
        ({"max_size": 1000}, PRECISE, PRECISE),
        (REDACTS, PRECISE, PRECISE),
        (REDACTS, '{"password": "x"}', '{"password":"[redacted]"}'),
        (REDACTS, '{"a": [{"b": "sk-abc", "b": 1}]}', '{"a":[{"b":1}]}'),
        ({"max_size": 1000}, '{"a": 1%s}' % (" " * 1000), '{"a":1}'),
    ],
    ids=["capped", "nothing to redact", "redacted", "hidden value", "padded"],
)
def test_json_text_is_rewritten_only_where_output_needs_it(filtered, output, text, sent):
    assert [block.text for block in filtered(output, text).content] == [sent]


@pytest.mark.parametrize("value", [{"token": "t-1", "password": "x"}, [{"token": "t-1", "password": "x"}]])
@pytest.mark.parametrize("is_structured", [False, True])
def test_a_pattern_sees_the_json_text_that_the_server_sent(filtered, value, is_structured):
    structured = (value if isinstance(value, dict) else {"result": value}) if is_structured else None
    output = {"redact": ["password"], "patterns": ['"token": "[^"]*"']}
    reply = filtered(output, json.dumps(value), TextContent(text="more"), structured_content=structured)
    assert [block.text.strip("[]") for block in reply.content] == [
        '{[redacted], "password": "[redacted]"}',
        "more",
    ]
    assert reply.structured_content is None


def test_a_greedy_pattern_stays_within_a_value_of_structured_content(filtered):
    value = {"a": "sk-1", "b": 2}
    reply = filtered({"patterns": [r"sk-\S+"]}, '{"a":"sk-1","b":2}', structured_content=value)
    assert reply.structured_content == {"a": "[redacted]", "b": 2}


def test_no_unfiltered_part_rides_on_text_that_was_left_alone(filtered):
    assert filtered(REDACTS, "x", _meta={"io.modelcontextprotocol/note": "sk-abc"}).meta is None
    reply = filtered(REDACTS, PRECISE, ImageContent(data="AAAA", mime_type="image/png"))
    assert reply.content[0].text == PRECISE and "withheld" in reply.content[1].text
