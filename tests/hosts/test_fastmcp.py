import asyncio
import json
import socket
import threading
from contextlib import asynccontextmanager

import pytest
import uvicorn
from fastmcp import Client, Context, FastMCP
from fastmcp.client.elicitation import ElicitResult
from fastmcp.client.transports import StreamableHttpTransport
from fastmcp.exceptions import ToolError
from fastmcp.server import create_proxy
from fastmcp.server.auth.providers.jwt import StaticTokenVerifier
from fastmcp.server.extensions import ServerExtension
from fastmcp.server.middleware.caching import ResponseCachingMiddleware
from fastmcp.tools import ToolResult
from fastmcp.utilities.types import File, Image
from mcp import Client as SdkClient
from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken
from mcp_types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult
from mcp_types import ElicitResult as Response
from pydantic import BaseModel

from callgate import Caller, Engine
from callgate_plugins.fastmcp import CallgateMiddleware, Claims, client_session
from hosts.desk import CANARY
from support import ANN, eventually, write_policy

pytestmark = pytest.mark.anyio
CONFIRMED = "retry: side_effecting, rules: [{id: always, then: approve}]"
KEYED = "retry: side_effecting, idempotency: {key: [args.n]}"
YES = ElicitResult(action="accept", content={"approve": True})


class Card(BaseModel):
    owner: str = "kim"
    card: int = 41114111


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["auto", "legacy"])
def mode(request):
    return request.param


@pytest.fixture
def guard(tmp_path, clock):
    def guard(server, keys="", name="act", more="", **options):
        policy = write_policy(tmp_path / "policy.yaml", f"tools: {{{name}: {{{keys}}}, {more}}}")
        guard.engine = Engine.load(policy, store="memory://", clock=clock)
        server.add_middleware(CallgateMiddleware(guard.engine, **{"caller": ANN} | options))
        return server

    return guard


def serving(function, **options):
    server = FastMCP("inner", **options)
    server.tool(function, name="act")
    return server


def counting(**options):
    ran = []
    return serving(lambda n=0: ran.append(n) or "done", **options), ran


def answering(*answers):
    left = list(answers)

    async def on_question(*_):
        return left.pop(0)

    return on_question


async def call(server, mode="auto", arguments=None, name="act", meta=None, **options):
    async with Client(server, mode=mode, **options) as client:
        return await client.call_tool_mcp(name, arguments or {}, meta=meta)


def code(result):
    return (result.meta or {}).get("callgate", {}).get("code", "ok")


def payload(result):
    return result.content, result.structured_content, result.is_error


@asynccontextmanager
async def over_http(server, **options):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(uvicorn.Config(server.http_app(**options), log_level="critical"))
        task = asyncio.create_task(web.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            web.should_exit = True
            await task


async def test_the_token_names_the_caller_and_reconnecting_resets_nothing(guard, mode):
    tokens = {
        name: {"client_id": "app", "sub": name, "roles": roles, "tenant": "acme"}
        for name, roles in {"ann": ["agent"], "bob": ["agent"], "guest": []}.items()
    }
    server, ran = counting(auth=StaticTokenVerifier(tokens))
    async with over_http(guard(server, "repeat: 1", caller=None)) as url:
        codes = [
            code(await call(url, mode, auth=name, meta={"callgate/session": f"s{n}", "roles": ["agent"]}))
            for n, name in enumerate(["ann", "ann", "bob", "guest"])
        ]
    assert codes == ["ok", "repeat_limit", "ok", "forbidden"]
    assert len(ran) == 2


async def test_a_trusted_client_names_its_session_in_a_header(guard, mode):
    async with over_http(guard(counting()[0], "repeat: 1", session=client_session)) as url:
        clients = [StreamableHttpTransport(url, headers={"Callgate-Session": name}) for name in "aab"]
        assert [code(await call(client, mode)) for client in clients] == ["ok", "repeat_limit", "ok"]


async def test_with_no_caller_nothing_runs(guard, mode):
    server, ran = counting()
    with pytest.raises(MCPError, match="pass caller="):
        await call(guard(server, caller=None), mode)
    assert not ran


def token(**claims):
    return AccessToken(token="t", client_id="app", scopes=["read"], claims=claims)


def test_claims_make_a_caller():
    assert Claims().caller(token(email="a@example.com")) == Caller("app")
    assert Claims(roles="scope").caller(token(sub="ann", tenant=7)) == Caller("ann", ["read"], "7")
    claims = Claims(roles="realm.roles", tenant="https://example.com/org", attrs={"customer": "app.id"})
    found = claims.caller(token(realm={"roles": "a b"}, app={"id": 3}, **{"https://example.com/org": "x"}))
    assert found == Caller("app", ["a", "b"], "x", {"customer": 3})


@pytest.mark.parametrize("claims", [{"roles": {"admin": False}}, {"tenant": ["a", "b"]}, {"tenant": ""}])
def test_a_claim_of_the_wrong_shape_is_named(claims):
    with pytest.raises(ValueError, match=next(iter(claims))):
        Claims().caller(token(**claims))


@pytest.mark.parametrize(
    ("action", "approve"), [("decline", True), ("cancel", True), ("accept", "true"), ("accept", 1)]
)
async def test_only_a_clear_yes_is_a_yes(guard, mode, action, approve):
    (server, ran), seen = counting(), []

    async def on_question(_, params):
        seen.append(params.message)
        return Response(action=action, content={"approve": approve})

    # The SDK's client, since FastMCP's will not send an answer that does not fit the form.
    async with SdkClient(
        guard(server, CONFIRMED)._mcp_server, mode=mode, elicitation_callback=on_question
    ) as client:
        result = await client.call_tool("act", {"n": "é\u202e"})
    assert (code(result), ran) == ("approval_denied", [])
    assert seen[0].endswith('{"n":"é\\u202e"}')


async def test_a_client_that_cannot_elicit_is_told_the_approval(guard, mode):
    server, ran = counting()
    result = await call(guard(server, CONFIRMED), mode)
    assert (result.is_error, code(result), ran) == (True, "approval_required", [])
    guard.engine.approvals.approve(result.meta["callgate"]["approval_id"], by=ANN)
    assert code(await call(server, mode)) == "ok"


async def test_a_stateless_server_cannot_ask_a_handshake_client(guard):
    async with over_http(guard(counting()[0], CONFIRMED), stateless_http=True) as url:
        assert code(await call(url, "legacy", elicitation_handler=answering(YES))) == "approval_required"


@pytest.mark.parametrize("proxied", [False, True])
async def test_a_tool_asks_its_own_question_after_the_approval(guard, proxied):
    rounds = []

    def act(ctx: Context):
        rounds.append((list(ctx.input_responses or ()), ctx.request_state))
        if ctx.input_responses:
            return ctx.input_responses["why"].content["why"]
        form = {"type": "object", "properties": {"why": {"type": "string"}}}
        question = ElicitRequest(params=ElicitRequestFormParams(message="Why?", requested_schema=form))
        return InputRequiredResult(input_requests={"why": question}, request_state="mine")

    server = create_proxy(serving(act)) if proxied else serving(act)
    guard(server, CONFIRMED + ", limits: [{max: 1, every: 1h}]")
    on_question = answering(YES, ElicitResult(action="accept", content={"why": "late"}))
    assert (await call(server, elicitation_handler=on_question)).content[0].text == "late"
    assert rounds == [([], None), (["why"], "mine")]


async def test_two_gates_in_a_row_each_get_their_answer(guard, mode):
    inner, ran = counting()
    outer = guard(create_proxy(guard(inner, CONFIRMED)), CONFIRMED)
    assert code(await call(outer, mode, elicitation_handler=answering(YES, YES))) == "ok"
    assert len(ran) == 1


async def test_a_call_from_another_tool_is_judged(guard, mode):
    server, ran = counting()

    @server.tool
    async def outer(ctx: Context) -> str:
        return code(await ctx.fastmcp.call_tool("act"))

    guard(server, CONFIRMED, more="outer: {}")
    result = await call(server, mode, name="outer", elicitation_handler=answering(YES))
    assert (result.content[0].text, ran) == ("approval_required", [])


def mounted(inner):
    outer = FastMCP("outer")
    outer.mount(inner, namespace="shop")
    return outer


@pytest.mark.parametrize("front", [mounted, lambda inner: mounted(create_proxy(inner))])
async def test_a_refusal_and_a_crash_differ_behind_another_server(guard, mode, front):
    def act(n: int):
        if n == 1:
            raise ToolError("No such order.") from KeyError(CANARY)
        raise RuntimeError(CANARY)

    server = guard(front(serving(act)), "retry: side_effecting", name="shop_act")
    results = [await call(server, mode, {"n": n}, "shop_act") for n in (1, 2)]
    assert [code(result) for result in results] == ["tool_error", "outcome_unknown"]
    assert "No such order." in results[0].content[0].text
    assert CANARY not in str(results)


async def test_a_crash_in_a_proxied_sdk_server_is_unknown(guard):
    upstream = MCPServer("sdk")
    upstream.tool(name="act")(lambda: 1 / 0)
    assert code(await call(guard(create_proxy(upstream), "retry: side_effecting"))) == "outcome_unknown"


async def test_what_fastmcp_rejects_has_not_happened(guard):
    def act(n: int):
        return Card(card="not a number")

    server = guard(serving(act), "retry: side_effecting", more="absent: {retry: side_effecting}")
    rejected = await call(server, arguments={"n": CANARY})
    assert code(rejected) == code(await call(server, name="absent")) == "tool_error"
    assert CANARY not in str(rejected)
    assert code(await call(server, arguments={"n": 1})) == "outcome_unknown"


def returning(value, kind):
    def act(n: int = 0):
        return value

    if kind:
        act.__annotations__["return"] = kind
    return serving(act)


SECRETS = [
    (Card(), Card),
    (Card(), Card | None),
    ([Card(), Card()], list[Card]),
    ({"": [1], "card": 41114111, "owner": "kim"}, dict),
    ({"result": {"card": 41114111, "owner": "kim"}}, dict),
    (Card().model_dump_json(), str),
    (ToolResult(Card().model_dump_json(indent=1)), None),
    (ToolResult("kim's", Card().model_dump(), meta={"card": 41114111}), None),
    (File(data=Card().model_dump_json().encode(), format="json"), None),
    (["kim", File(data=Card().model_dump_json().encode("utf-16-le")), Image(data=b"41114111")], None),
]


@pytest.mark.parametrize(("value", "kind"), SECRETS)
async def test_every_copy_is_redacted_and_so_is_the_replay(guard, mode, value, kind):
    server = guard(returning(value, kind), KEYED + ", output: {redact: [card, type, data]}")
    results = [await call(server, mode, {"n": 1}) for _ in range(2)]
    assert [code(result) for result in results] == ["ok", "replayed"]
    for result in results:
        sent = result.model_dump_json()
        assert "kim" in sent and "41114111" not in sent and "blob" not in sent and "image" not in sent


@pytest.mark.parametrize(("value", "kind"), [*SECRETS, (5, int), ("", str), ([], list[int]), (None, None)])
async def test_without_output_a_result_is_untouched_and_replays(guard, mode, value, kind):
    bare = await call(returning(value, kind), mode)
    server = guard(returning(value, kind), KEYED)
    first, again = [await call(server, mode, {"n": 1}) for _ in range(2)]
    assert payload(first) == payload(bare)
    assert (code(again), again.is_error) == ("replayed", False)
    assert bare.structured_content in (None, again.structured_content)
    assert all(block in again.content for block in bare.content if block.type != "text")


async def test_an_error_result_is_redacted(guard):
    failure = ToolResult([Card().model_dump_json()], Card().model_dump(), is_error=True)
    result = await call(guard(returning(failure, None), "output: {redact: [card]}"))
    assert (code(result), result.is_error) == ("tool_error", True)
    assert "41114111" not in str(result)


async def test_the_cap_bounds_both_copies(guard, mode):
    result = await call(guard(returning([Card()] * 500, list[Card]), "output: {max_size: 200}"), mode)
    assert result.content[0].text.endswith("too long]") and not result.is_error
    assert len(result.content[0].text) <= 200
    assert result.structured_content == {"result": result.content[0].text}


async def test_a_fallback_need_not_fit_the_output_schema(guard, mode):
    def act() -> Card:
        raise RuntimeError

    result = await call(guard(serving(act), "fallback: {card: none}"), mode)
    assert json.loads(result.content[0].text)["result"] == result.structured_content == {"card": "none"}


@pytest.mark.parametrize(("value", "kind"), [SECRETS[n] for n in (0, 1, 6, 7)])
@pytest.mark.parametrize(
    ("transport", "session", "expected"),
    [("streamable-http", "chat", "ok"), ("stdio", None, "ok"), ("streamable-http", None, "denied")],
)
async def test_remember_reads_the_value_of_the_tool(
    guard, monkeypatch, value, kind, transport, session, expected
):
    monkeypatch.setattr("fastmcp.Context.transport", transport)
    rule = "{id: same, unless: {args.to: {same_as: session.owner}}, then: deny}"
    server = returning(value, kind)
    server.tool(lambda to: "sent", name="mail")
    await call(
        guard(server, "remember: {owner: result.owner}", more=f"mail: {{rules: [{rule}]}}", session=session)
    )
    codes = [code(await call(server, arguments={"to": to}, name="mail")) for to in ("kim", "lee")]
    assert codes == [expected, "denied"]


async def test_an_overrunning_thread_stays_known_and_settles_late(guard):
    release = threading.Event()
    server = guard(serving(lambda: release.wait(10)), "retry: side_effecting, timeout: 50ms")
    assert code(await call(server)) == "outcome_unknown"
    assert [effect.running for effect in guard.engine.effects.unknown()] == [True]
    release.set()
    await asyncio.to_thread(eventually, lambda: not guard.engine.effects.unknown())
    assert code(await call(server)) == "duplicate_call"


async def test_cancelling_a_call_cancels_its_tool(guard, mode):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def act():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    async with Client(guard(serving(act)), mode=mode) as client:
        sending = asyncio.create_task(client.call_tool("act"))
        await asyncio.wait_for(started.wait(), 10)
        sending.cancel()
        await asyncio.wait_for(stopped.wait(), 10)
    assert sending.cancelled()


async def test_ways_around_the_gate_are_refused(guard):
    class Tasks(ServerExtension):
        identifier = "io.modelcontextprotocol/tasks"

    (cached, _), (tasked, _) = counting(middleware=[ResponseCachingMiddleware()]), counting()
    tasked.add_extension(Tasks())
    for server, cause in ((cached, "add CallgateMiddleware before it"), (tasked, "background tasks")):
        with pytest.raises(MCPError, match=cause):
            await call(guard(server))
