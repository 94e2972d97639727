"""Each provider's own kinds of call."""

import json

import pytest
from pydantic import TypeAdapter

from callgate import Caller, PolicyError
from callgate.formats import anthropic, bedrock, gemini, openai_chat, openai_responses
from support import ANN

GROUPED = "tools: {billing.refund: {}, refund: {}, billing.quote: {}, computer.key: {roles: [desk]}}"


def answer(provider, engine, wire, handlers=lambda: "ran"):
    replies = provider.format.answer(engine, provider.receive(wire), ANN, handlers=handlers)
    return provider.sent(replies), [result.code for result in replies.results]


def test_openai_client_calls_are_refused_in_their_own_shapes_and_audited(connect, engine, tmp_path):
    from openai.types.responses import ResponseInputItemParam

    kinds = ["custom_tool", "shell", "local_shell", "apply_patch", "computer", "video_read", "video_metadata"]
    output = [{"type": f"{kind}_call", "call_id": kind} for kind in [*kinds, "tool_search"]]
    output[0] |= {"name": "anything", "input": "{}"}  # named like a tool that the policy allows
    output += [{"type": "mcp_approval_request", "id": "mcp", "name": "anything", "arguments": "{}"}]
    output += [{"type": "future_call", "call_id": "future"}]
    sent, codes = answer(connect("responses"), engine, {"output": output})

    types = [f"{kind}_call_output" for kind in kinds] + ["tool_search_output", "mcp_approval_response"]
    assert [item["type"] for item in sent] == [*types, "future_call_output"]
    ids = [item.get("call_id") or item["approval_request_id"] for item in sent]
    assert ids == [*kinds, "tool_search", "mcp", "future"]
    TypeAdapter(list[ResponseInputItemParam]).validate_python(sent[:-1])
    assert "unknown_tool" in sent[1]["output"][0]["stderr"]
    assert (sent[3]["status"], sent[8]["approve"]) == ("failed", False)
    assert set(codes) == {"malformed_arguments", "unknown_tool"}
    engine.close()
    logged = [json.loads(line) for line in (tmp_path / "audit.jsonl").read_text().splitlines()]
    assert [event["code"] for event in logged] == codes


def test_refused_kinds_count_towards_the_session(load):
    engine = load("session: {max_calls: 2}\ntools: {echo: {}}")
    replies = openai_responses.answer(engine, {"output": [{"type": "shell_call", "call_id": "a"}] * 3}, ANN)
    assert [result.code for result in replies.results] == ["unknown_tool", "unknown_tool", "session_limit"]


@pytest.mark.parametrize(
    ("format", "response"),
    [
        (openai_responses, {"output": [{"type": "web_search_call"}, {"type": "clock_call", "call_id": "a"}]}),
        (openai_responses, {"type": "shell_call", "environment": {"type": "container_reference"}}),
        (openai_responses, {"type": "tool_search_call", "execution": "server"}),
        (
            openai_responses,
            {"output": [{"type": t, "call_id": "a"} for t in ("shell_call", "shell_call_output")]},
        ),
        (anthropic, {"content": [{"type": t, "name": "echo"} for t in ("server_tool_use", "mcp_tool_use")]}),
        (gemini, {"parts": [{"executableCode": {"code": "1"}}]}),
        (bedrock, {"content": [{"toolUse": {"type": "server_tool_use", "name": "echo"}}]}),
    ],
)
def test_calls_that_the_provider_ran_get_no_reply(engine, format, response):
    assert {use.kind for use in format.read_calls(response)} == {"provider"}
    assert format.answer(engine, response, ANN) == []


def test_openai_namespaces(connect, load):
    engine, provider = load(GROUPED), connect("responses")
    billing, refund = provider.send(tools=openai_responses.tools(engine, ANN))["tools"]
    assert (billing["type"], billing["name"], refund["name"]) == ("namespace", "billing", "refund")
    assert [tool["name"] for tool in billing["tools"]] == ["refund", "quote"]
    call = {"type": "function_call", "call_id": "a", "name": "refund", "arguments": ""}
    program = {"type": "program", "caller_id": "p"}
    output = [call | {"namespace": "billing", "caller": program}, call, call | {"namespace": "other"}]
    handlers = {"billing.refund": lambda: "inner", "refund": lambda: "outer"}
    sent, codes = answer(provider, engine, {"output": output}, handlers)
    assert (sent[0]["output"], sent[1]["output"], codes[2]) == ("inner", "outer", "unknown_tool")
    assert sent[0]["caller"] == program


@pytest.mark.parametrize("format", [openai_chat, anthropic, bedrock])
def test_a_namespace_is_an_error_where_the_provider_has_none(load, format):
    with pytest.raises(PolicyError, match=r"reject the tool name 'billing\.refund'"):
        format.tools(load(GROUPED), ANN)


def test_anthropic_toolsets(connect, load):
    engine = load("tools: {computer.key: {}, wait: {}}")
    assert [tool["name"] for tool in anthropic.tools(engine, ANN)] == ["wait"]
    use = {"type": "tool_use", "id": "a", "input": {}, "toolset_name": "computer"}
    wire = {"content": [use | {"name": "key"}, use | {"name": "wait"}]}
    (message,), codes = answer(connect("anthropic"), engine, wire)
    assert codes == ["ok", "unknown_tool"]
    assert [block["toolset_name"] for block in message["content"]] == ["computer"] * 2


def test_anthropic_results_marked_failed_are_read_as_failures():
    (reply,) = anthropic.read_replies({"content": [{"type": "tool_result", "status": "failed"}]})
    assert reply.failed


def test_chat_custom_and_older_calls(connect, engine):
    custom = {"id": "a", "type": "custom", "custom": {"name": "anything", "input": "{}"}}
    (reply,), codes = answer(connect("chat"), engine, {"choices": [{"message": {"tool_calls": [custom]}}]})
    assert (reply["role"], reply["tool_call_id"], codes) == ("tool", "a", ["malformed_arguments"])
    older = {"function_call": {"name": "anything", "arguments": "{}"}}
    sent, _ = answer(connect("chat"), engine, {"choices": [{"message": older}]})
    assert sent == [{"role": "function", "name": "anything", "content": "ran"}]


def test_a_gemini_fragment_does_not_run(connect, engine):
    content = {"parts": [{"functionCall": {"name": "anything", "willContinue": True}}]}
    (message,), codes = answer(connect("gemini"), engine, {"candidates": [{"content": content}]})
    assert codes == ["malformed_arguments"]
    assert message["parts"][0]["functionResponse"].keys() == {"name", "response"}


def test_gemini_interactions(connect, engine):
    provider = connect("gemini")
    step = {"type": "function_call", "id": "a", "name": "anything", "arguments": {}}
    provider.server.response = {"id": "i", "status": "requires_action", "steps": [step]}
    tools = gemini.tools(engine, ANN, interactions=True)
    interaction = provider.client.interactions.create(model="m", input="Hello", tools=tools)
    assert provider.server.received["tools"] == tools
    provider.client.interactions.create(
        model="m", input=gemini.answer(engine, interaction, ANN, handlers=lambda: "ran")
    )
    expected = {
        "type": "function_result",
        "call_id": "a",
        "name": "anything",
        "result": "ran",
        "is_error": False,
    }
    assert provider.server.received["input"] == [expected]


def test_a_caller_without_tools_is_offered_none(provider, engine):
    assert provider.format.tools(engine, Caller("guest")) == []
