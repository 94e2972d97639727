"""The HTTP backend under a real engine, against a server that answers with any bytes."""

import asyncio
import gzip
import json
import re
import tracemalloc
from base64 import b64encode
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import parse_qsl, quote, unquote

import pytest

from callgate import Call, Caller, Engine
from callgate_plugins.gateway.config.settings import HttpApi, Route
from callgate_plugins.gateway.http_apis.backend import MAX_MESSAGE, MAX_RESPONSE, HttpBackend
from servers import free_port

TOKEN = "tok/en+0123456789"
POLICY = """
version: 1
defaults: {roles: ["*"], schema: {type: object}, timeout: 20s}
tools:
  redacted:
    retry: read_only
    output: {redact: [pin, mode], patterns: ['[0-9]{8}', '(?m)^key-.*$', '^code-.*', '"token": "[^"]*"']}
  read: {retry: {class: read_only, attempts: 2}}
  write: {retry: side_effecting}
  hasty: {retry: side_effecting, timeout: 500ms}
"""
GET, POST = Route(method="GET", path="/things"), Route(method="POST", path="/things")


def reply(status=200, body=b"{}", *headers, length=None):
    lines = [f"HTTP/1.1 {status} {TOKEN}", f"Content-Length: {length or len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    path = tmp_path_factory.mktemp("http") / "policy.yaml"
    path.write_text(POLICY)
    return Engine.load(path, store="memory://")


@pytest.fixture
def exchange(loaded):
    """`answer` is bytes, or a function of the request. After nothing, or a short body, it hangs up."""

    def run(route, *calls, answer=None, tool=None, url="http://{}", headers=None, together=False):
        engine, seen = loaded.fresh(), []
        tool = tool or ("read" if route.method == "GET" else "write")

        async def serve(reader, writer):
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                    fields = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
                    body = await reader.readexactly(int(fields.get("content-length", 0)))
                    path, _, query = first.split()[1].partition("?")
                    request = SimpleNamespace(
                        path=path, query=query, headers=fields, body=body, reader=reader
                    )
                    request.reused = any(earlier.reader is reader for earlier in seen)
                    seen.append(request)
                    data = (
                        await answer(request) if callable(answer) else reply() if answer is None else answer
                    )
                    writer.write(data)
                    await writer.drain()
                    if not data or b"Content-Length: 999\r" in data:
                        break
            writer.close()

        async def main():
            async with await asyncio.start_server(serve, "127.0.0.1", 0, backlog=512) as server:
                address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
                sent = {"Authorization": f"Bearer {TOKEN}"} if headers is None else headers
                api = HttpApi(name="api", url=url.format(address), headers=sent, tools={tool: route})
                async with HttpBackend(api) as backend:

                    async def handler(**arguments):
                        return await backend.call(tool, arguments, engine.policy.tools[tool].output)

                    runs = [engine.arun(Call(tool, a), Caller(f"u{n}"), handler) for n, a in enumerate(calls)]
                    results = await asyncio.gather(*runs) if together else [await run for run in runs]
                    await asyncio.sleep(0.1 if tool == "hasty" else 0)
                    return results

        return asyncio.run(main()), seen

    return run


def test_a_paths_argument_stays_one_segment(exchange):
    values = ["a?b=c", "a#b", "100%", "%2e%2e%2f", "a b", "é日本", "a;b", "{id}", "@x", "a:b", "...", 7, True]
    _, seen = exchange(
        Route(method="GET", path="/o/{id}/x"), *({"id": v} for v in values), url="http://{}/v1/"
    )
    assert [request.query for request in seen] == [""] * len(values)
    assert [[unquote(part) for part in request.path.split("/")] for request in seen] == [
        ["", "v1", "o", value if isinstance(value, str) else json.dumps(value), "x"] for value in values
    ]


def test_an_argument_that_could_change_the_path_is_not_sent(exchange):
    values = [
        "",
        ".",
        "..",
        "..;a",
        " ",
        "a/b",
        "../x",
        "a\\b",
        "a\n",
        "\0",
        None,
        [],
        ["a"],
        {},
        "x" * 40_000,
    ]
    results, seen = exchange(Route(method="POST", path="/o/{id}"), {}, *({"id": value} for value in values))
    assert {result.code for result in results} == {"tool_error"}
    assert not seen


def test_a_starred_argument_may_hold_slashes_but_not_climb(exchange):
    values = ["a/b.txt", "a/../b", "/a", "a//b", "a/"]
    results, seen = exchange(Route(method="GET", path="/f/{p*}"), *({"p": value} for value in values))
    assert [result.code for result in results] == ["ok"] + ["tool_error"] * 4
    assert [request.path for request in seen] == ["/f/a%2Fb.txt"]


def test_a_read_puts_the_other_arguments_in_the_query(exchange):
    route = Route(method="GET", path="/s?v=2&ids={ids}&gone={absent}")
    arguments = {
        "q": "a&b=c #+\r\né",
        "a&b": 1.0,
        "tag": ["x", "y"],
        "no": None,
        "on": False,
        "ids": [1, "&"],
    }
    _, [request] = exchange(route, arguments, url="http://{}?key=k")
    assert request.body == b""
    assert parse_qsl(request.query) == [
        *[("key", "k"), ("v", "2"), ("ids", "1,&"), ("q", "a&b=c #+\r\né"), ("a&b", "1")],
        *[("tag", "x"), ("tag", "y"), ("on", "false")],
    ]


def test_what_a_query_cannot_say_is_not_sent(exchange):
    calls = [
        {"KEY": "mine"},
        {"v": 3},
        {"f": {"a": 1}},
        {"f": [[1]]},
        {"f": []},
        {"ids": []},
        {"ids": ["1,2"]},
    ]
    results, seen = exchange(Route(method="DELETE", path="/s?v=2&ids={ids}"), *calls, url="http://{}?key=k")
    assert {result.code for result in results} == {"tool_error"}
    assert not seen


def test_a_write_puts_the_other_arguments_in_the_body(exchange):
    route = Route(method="PUT", path="/o/{id}", query=("dry",), headers={"X-Why": "r={why}", "X-No": "{no}"})
    _, [request] = exchange(route, {"id": 1, "dry": True, "why": "{id}", "note": None, "n": {"é": [1]}})
    assert (request.path, request.query) == ("/o/1", "dry=true")
    assert json.loads(request.body) == {"note": None, "n": {"é": [1]}}
    assert (request.headers["x-why"], request.headers["content-type"]) == ("r={id}", "application/json")
    assert request.headers["authorization"] == f"Bearer {TOKEN}"
    assert "x-no" not in request.headers


def test_one_argument_can_be_the_body(exchange):
    _, seen = exchange(Route(method="POST", path="/o", body="rows"), {"rows": [1], "n": 2}, {})
    assert [(request.body, request.query) for request in seen] == [(b"[1]", "n=2"), (b"", "")]


def test_an_argument_cannot_break_a_header(exchange):
    values = ["a\r\nX-Admin: 1", "a\n", "é", " a", "\0", "", {"a": 1}, ["a"]]
    results, seen = exchange(Route(method="GET", path="/", headers={"X": "{v}"}), *({"v": v} for v in values))
    assert {result.code for result in results} == {"tool_error"}
    assert not seen


@pytest.mark.parametrize(
    ("status", "write", "read", "reads"),
    [
        *[(status, "ok", "ok", 1) for status in (200, 202)],
        *[(status, "tool_error", "tool_error", 1) for status in (400, 401, 403, 404, 409, 422)],
        *[(status, "tool_unavailable", "tool_unavailable", 2) for status in (408, 429)],
        *[(status, "outcome_unknown", "tool_unavailable", 2) for status in (499, 500, 503)],
        *[(status, "outcome_unknown", "tool_unavailable", 1) for status in (300, 303, 307)],
    ],
)
def test_a_status_proves_only_so_much(exchange, status, write, read, reads):
    for route, code, requests in ((POST, write, 1), (GET, read, reads)):
        [result], seen = exchange(route, {}, answer=reply(status, b"{}", "Location: /elsewhere"))
        assert (result.code, [request.path for request in seen]) == (code, ["/things"] * requests)
        assert TOKEN not in result.message


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("pause", ["90", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_no_retry_is_sent_before_the_api_wants_it(exchange, status, pause):
    results, seen = exchange(GET, {}, {}, answer=reply(status, b"{}", f"Retry-After: {pause}"))
    assert [result.code for result in results] == ["tool_unavailable"] * 2
    assert len(seen) == 2  # one for each caller
    assert 60 < results[0].error.retry_after <= 86_400


@pytest.mark.parametrize(("pause", "least"), [("0.3", 0.3), *[(odd, 0) for odd in ("soon", "-1", "nan", "")]])
def test_a_retry_follows_a_short_or_senseless_pause(exchange, pause, least):
    times = []

    async def answer(_):
        times.append(asyncio.get_running_loop().time())
        return reply() if times[1:] else reply(429, b"{}", f"Retry-After: {pause}", "Vary: *")

    [result], _ = exchange(GET, {}, answer=answer)
    assert result.code == "ok" and times[1] - times[0] >= least


def test_a_key_that_is_still_in_use_is_unknown(exchange):
    [result], _ = exchange(POST, {}, answer=reply(409, b"This Idempotency-Key is being processed"))
    assert result.code == "outcome_unknown"


def test_never_connected_is_transient(exchange, caplog):
    [result], _ = exchange(POST, {}, url=f"http://127.0.0.1:{free_port()}/?key=hidden-key")
    assert result.code == "tool_unavailable"
    assert "cannot connect" in caplog.text
    assert "hidden-key" not in caplog.text


def test_a_handshake_that_never_ends_is_transient(exchange):
    [result], seen = exchange(POST, {}, tool="hasty", url="https://{}")
    assert (result.code, seen) == ("tool_unavailable", [])


def test_sent_but_unanswered_is_unknown_and_only_a_read_is_retried(exchange):
    [result], seen = exchange(POST, {}, answer=b"")
    assert (result.code, len(seen)) == ("outcome_unknown", 1)
    [result], seen = exchange(GET, {}, answer=b"")
    assert (result.code, len(seen)) == ("tool_unavailable", 2)
    [key] = {request.headers["idempotency-key"] for request in seen}
    assert re.fullmatch(r'"\w{32}"', key)


@pytest.mark.parametrize(("route", "requests"), [(POST, 2), (GET, 3)])
def test_a_stale_connection_fails_no_call(exchange, route, requests):
    async def answer(request):
        return b"" if request.reused else reply()

    results, seen = exchange(route, {}, {}, answer=answer)
    assert ([result.code for result in results], len(seen)) == (["ok", "ok"], requests)


def test_a_timeout_closes_the_connection(exchange):
    closed = []

    async def answer(request):
        closed.append(await request.reader.read())
        return b""

    [result], _ = exchange(POST, {}, answer=answer, tool="hasty")
    assert (result.code, closed) == ("outcome_unknown", [b""])


def test_nothing_ambient_or_earlier_is_sent(exchange, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login sam password hunter2\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    _, seen = exchange(GET, {}, {}, answer=reply(200, b"{}", "Set-Cookie: who=u0"), headers={})
    assert not {"cookie", "authorization"} & {*seen[0].headers, *seen[1].headers}


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize(
    "echo",
    [TOKEN, quote(TOKEN, safe=""), json.dumps({TOKEN: [TOKEN]}).replace("/", r"\/"), "x" * 990 + TOKEN],
)
def test_a_secret_is_not_echoed(exchange, status, echo):
    [result], _ = exchange(POST, {}, answer=reply(status, echo.encode()))
    assert "[redacted]" in f"{result.message} {result.value}"
    assert "tok" not in f"{result.message} {result.value}"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('{"pin": [1], "n": 2}', '{"pin": "[redacted]", "n": 2}'),
        ("x" * 994 + " 12345678 y", "x" * 994 + " [reda..."),
        ("first\nkey-1\nlast", "first [redacted] last"),
        ("code-1", "[redacted]"),
        ('{"mode": "m", "n": 2}', '{"[redacted]": "[redacted]", "n": 2}'),
    ],
    ids=["field", "truncated match", "line anchor", "text anchor", "key that is a header value"],
)
def test_an_error_body_is_redacted_before_it_is_prefixed_or_truncated(exchange, body, expected):
    [result], _ = exchange(
        POST, {}, answer=reply(400, body.encode()), tool="redacted", headers={"X-A": "mode"}
    )
    assert result.message == f"The API answered 400 Bad Request. {expected}"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b'{"pin": 1}', {"pin": "[redacted]"}),
        (b'[{"token": "t", "pin": 1}]', '[{[redacted], "pin": "[redacted]"}]'),
    ],
)
def test_a_pattern_sees_the_json_text_of_a_result(exchange, body, expected):
    [result], _ = exchange(POST, {}, answer=reply(200, body), tool="redacted")
    assert result.value == expected


def test_an_error_is_useful_bounded_and_hides_every_setting(exchange):
    headers = {"Authorization": "Basic " + b64encode(b"sam:hunter2").decode(), "X-App": "app-77"}
    body = b"amount is too large; hunter2 app-77 q-key bot0123456789abcdef " + b"x" * 5000
    url = "http://{}/bot0123456789abcdef?k=q-key"
    [result], _ = exchange(POST, {}, answer=reply(400, body), headers=headers, url=url)
    assert result.message.startswith(
        "The API answered 400 Bad Request. amount is too large;" + " [redacted]" * 4
    )
    assert len(result.message) < MAX_MESSAGE + 50


@pytest.mark.parametrize(
    ("body", "kind", "value"),
    [
        (b'\xef\xbb\xbf{"a": 123456789012345678901}', "application/json", {"a": 123456789012345678901}),
        (b"12", "text/plain", "12"),
        (b"caf\xe9", "text/plain; charset=latin-1", "café"),
        (b"{oops", "application/json", "{oops"),
        (b"", "application/json", None),
    ],
)
def test_an_answer_becomes_plain_data(exchange, body, kind, value):
    [result], _ = exchange(GET, {}, answer=reply(200, body, f"Content-Type: {kind}"))
    assert (result.code, result.value) == ("ok", value)


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (reply(201, b"x" * (MAX_RESPONSE + 1)), "larger than 8 MiB"),
        (reply(201, b"{", length=999), "broke off"),
        (reply(201, b"\x89PNG\xff"), "not text"),
        (reply(201, b"[" * 100_000), "nests too deeply"),
    ],
    ids=["large", "cut", "binary", "deep"],
)
def test_a_write_with_an_unreadable_answer_still_happened(exchange, answer, fault):
    [result], _ = exchange(POST, {}, answer=answer)
    assert result.ok
    assert fault in result.value


def test_a_compressed_answer_is_bounded(exchange):
    bomb = reply(200, gzip.compress(gzip.compress(bytes(1 << 24)) * 64), "Content-Encoding: gzip, gzip")
    tracemalloc.start()
    [result], _ = exchange(GET, {}, answer=bomb)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "larger than 8 MiB" in result.value
    assert peak < 3 * MAX_RESPONSE


@pytest.mark.parametrize("route", [GET, POST])
def test_the_pool_has_no_cap_of_its_own(exchange, route):
    everyone = asyncio.Barrier(120)

    async def answer(_):
        await everyone.wait()
        return reply()

    results, _ = exchange(route, *[{}] * 120, answer=answer, together=True)
    assert {result.code for result in results} == {"ok"}
