"""What holds for every provider."""

import asyncio
import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from callgate import PolicyError, Result
from formats.providers import MISSING, PROVIDERS
from support import ANN, MIA


def echo(text="nothing", times=1):
    return text * times


def crash():
    raise KeyError("secret")


def dumped(response, **options):
    return response if isinstance(response, dict) else response.model_dump(**options)


FORMS = {
    "sdk": lambda response, wire: response,
    "dump": lambda response, wire: dumped(response),
    "json dump": lambda response, wire: dumped(response, mode="json", by_alias=True, exclude_none=True),
    "wire": lambda response, wire: wire,
    "text": lambda response, wire: "\ufeff" + json.dumps(wire),
    "bytes": lambda response, wire: json.dumps(wire).encode(),
}
TURN = [
    ("a", "echo", {"text": "é", "times": 2}),
    ("b", "erase", {}),
    ("c", "nonesuch", {}),
    ("d", "echo", {"text": 5}),
    ("e", "pay", {"sum": 9}),
    ("f", "anything", {}),
]
CODES = ["ok", "forbidden", "unknown_tool", "invalid_arguments", "approval_required", "tool_unavailable"]
HANDLERS = {"echo": echo, "anything": crash, "pay": lambda sum: "paid"}


def test_the_sdk_sends_this_callers_tools(provider, engine):
    declared = provider.declared(provider.send(tools=provider.format.tools(engine, ANN)))
    assert list(declared) == ["echo", "anything", "pay"]
    assert declared["echo"] == engine.tools(ANN)[0].schema
    assert "erase" in provider.declared(provider.send(tools=provider.format.tools(engine, MIA)))


def test_names_that_would_be_rejected_are_all_reported(provider, load):
    engine = load(
        f"tools:\n  fine: {{}}\n  caf\u00e9: {{}}\n  {'x' * 129}: {{}}\n  a/b: {{roles: [manager]}}"
    )
    with pytest.raises(PolicyError, match=r"policy.yaml:5:3: .* would reject the tool name 'café'") as caught:
        provider.format.tools(engine, ANN)
    assert len(caught.value.problems) == 2


@pytest.mark.parametrize("form", FORMS)
def test_every_call_gets_one_reply_in_order(provider, engine, form):
    wire = provider.wire(TURN)
    response = FORMS[form](provider.receive(wire), wire)
    replies = provider.format.answer(engine, response, ANN, session="s", handlers=HANDLERS)
    sent = provider.sent(replies)
    ids, texts = zip(*provider.pairs(sent), strict=True)
    assert "".join(ids) == "abcdef"
    assert texts[0] == "éé"
    assert [json.loads(text)["code"] for text in texts[1:]] == CODES[1:]
    assert "secret" not in json.dumps(sent)
    if hasattr(provider, "failures"):
        assert provider.failures(sent) == [False] + [True] * 5
    assert [result.code for result in replies.results] == CODES
    assert replies.results[4].approval_id == engine.approvals.pending(tenant="acme")[0].id
    assert isinstance(replies.results[5].error, KeyError)
    assert {call.session for call in replies.calls} == {"s"}


def test_async_and_hand_run_turns_give_the_same_replies(provider, engine):
    response, format = provider.receive(provider.wire(TURN[:4])), provider.format
    expected = format.answer(engine, response, ANN, handlers=HANDLERS)
    assert asyncio.run(format.aanswer(engine, response, ANN, handlers=HANDLERS)) == expected
    results = [engine.run(call, ANN, HANDLERS) for call in format.calls(response, session="other")]
    assert format.replies(response, results) == expected
    with pytest.raises(ValueError, match="got 3 for 4"):
        format.replies(response, results[1:])
    with pytest.raises(TypeError, match="takes Results"):
        format.replies(response, ["done"] * 4)


def test_an_approved_call_runs_when_its_response_is_answered_again(provider, engine):
    response = provider.wire([("a", "pay", {"sum": 9})])
    (waiting,) = provider.format.answer(engine, response, ANN, handlers=HANDLERS).results
    engine.approvals.approve(waiting.approval_id, by=ANN)
    assert provider.pairs(provider.format.answer(engine, response, ANN, handlers=HANDLERS)) == [("a", "paid")]


def test_empty_missing_and_reused_ids_pair_by_position(provider, engine):
    calls = [(id, "echo", {"text": text}) for id, text in zip(["x", "x", "", MISSING], "ABCD", strict=True)]
    replies = provider.format.answer(engine, provider.receive(provider.wire(calls)), ANN, handlers=echo)
    # boto3 sends no empty id, in the model's own message either.
    sent = replies if isinstance(provider, PROVIDERS["bedrock"]) else provider.sent(replies)
    assert provider.pairs(sent) == [("x", "A"), ("x", "B"), ("", "C"), ("", "D")]


def test_a_call_cut_off_does_not_run_though_it_parses(provider, engine):
    wire = provider.wire([("a", "echo", {"text": "whole"}), ("b", "echo", {})], cut=True)
    replies = provider.format.answer(engine, provider.receive(wire), ANN, handlers=echo)
    whole, cut = provider.pairs(provider.sent(replies))
    assert whole == ("a", "whole")
    assert cut[0] == "b"
    assert "ends too early" in cut[1]


def test_a_turn_without_calls_appends_nothing(provider, engine):
    replies = provider.format.answer(engine, provider.receive(provider.wire([])), ANN)
    assert replies == replies.results == []


def test_what_is_not_this_providers_response_is_an_error(provider, connect, engine):
    foreign = [other.wire(TURN) for other in map(connect, PROVIDERS) if other is not provider]
    for wrong in [*foreign, None, [], {"error": {"message": "busy"}}, {"choices": [{"delta": {}}]}]:
        with pytest.raises(TypeError, match=r"expected an? "):
            provider.format.answer(engine, wrong, ANN)
    with pytest.raises(ValueError, match="whole JSON"):
        provider.format.answer(engine, '{"output": [', ANN)


@dataclass
class Line:
    due: date
    price: Decimal


class Invoice(BaseModel):
    due: date


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([Line(date(2026, 1, 2), Decimal("19.99"))], [{"due": "2026-01-02", "price": 19.99}]),
        (Invoice(due=date(2026, 1, 2)), {"due": "2026-01-02"}),
        (None, None),
        ({"snake_case": None, "n": float("nan")}, {"snake_case": None, "n": None}),
        (object(), {"code": "ok", "message": "It ran, but its result cannot be written as JSON."}),
    ],
    ids=["dataclass", "pydantic", "none", "nested none", "unwritable"],
)
def test_any_result_can_be_sent(provider, engine, value, expected):
    replies = provider.format.answer(engine, provider.wire([("a", "echo", {})]), ANN, handlers=lambda: value)
    ((_, text),) = provider.pairs(provider.sent(replies))
    assert json.loads(text) == expected


def test_broken_unicode_can_be_sent(provider):
    replies = provider.format.replies(
        provider.wire([("a", "echo", {})]), [Result(True, "ok", value="a\ud800")]
    )
    assert provider.pairs(provider.sent(replies)) == [("a", "a?")]
