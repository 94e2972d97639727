"""`callgate init --from` an OpenAPI document, through to calls on the API that it describes."""

import asyncio
import json
import socket
from typing import Annotated

import pytest
import uvicorn
import yaml
from click.testing import CliRunner
from fastapi import Depends, FastAPI, Header, HTTPException, Query, Request
from fastapi.security import APIKeyQuery, HTTPBearer
from pydantic import BaseModel, Field

from callgate import Call, Caller, Engine
from callgate.cli.init import command
from callgate_plugins.gateway.config.reader import read_settings
from callgate_plugins.gateway.core import Gateway
from callgate_plugins.gateway.http_apis.fit import check_routes

AGENT = Caller("sam", ["agent"])
TEXT = {"type": "string"}


class Part(BaseModel):
    name: str
    parts: list[Part] = []


class Order(BaseModel):
    id: str
    amount: float = Field(gt=0)
    part: Part | None = None


def shop():
    app = FastAPI()

    @app.get("/orders")
    def search(
        key: Annotated[str, Depends(APIKeyQuery(name="key"))],
        request: Request,
        tag: Annotated[list[str] | None, Query()] = None,
        x_trace: Annotated[str | None, Header()] = None,
    ):
        return [key == "a+b&c", "authorization" in request.headers, tag, x_trace]

    @app.post("/orders")
    def create(order: Order, token: Annotated[object, Depends(HTTPBearer())], dry: bool = False):
        return [token.credentials == "the-token", dry, order]

    @app.put("/orders/{id}")
    def rename(id: str, order: Order):
        return [id, order.id]

    @app.delete("/orders/{id}")
    def remove(id: int):
        raise HTTPException(404, f"no order {id}")

    return app


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.setenv("BACKEND_URL", "https://api.example")

    def run(document, encoding="utf-8"):
        source = tmp_path / "source"
        source.write_text(document if isinstance(document, str) else json.dumps(document), encoding)
        arguments = ["--from", str(source), "--out", str(tmp_path / "policy"), "--role", "agent"]
        return CliRunner().invoke(command, arguments, catch_exceptions=False)

    return run


@pytest.fixture
def drafted(init, tmp_path):
    """The output, the engine on the whole folder, and the gateway's APIs."""

    def run(paths, write=json.dumps, encoding="utf-8", **others):
        result = init(write({"openapi": "3.0.3", "paths": paths, **others}), encoding)
        assert result.exit_code == 0, result.output
        engine = Engine.load(tmp_path / "policy", store="memory://")
        settings = read_settings(tmp_path / "policy" / "gateway.conf")
        assert check_routes(settings, engine) == []
        return result.output, engine, settings.http

    return run


def body(schema, kind="application/json", required=True):
    return {"requestBody": {"required": required, "content": {kind: {"schema": schema}}}}


def test_a_fastapi_app_works_through_its_own_description(init, tmp_path, monkeypatch):
    app = shop()
    assert "BACKEND_URL, BACKEND_API_KEY_QUERY, BACKEND_HTTP_BEARER" in init(app.openapi()).output
    listener = socket.create_server(("127.0.0.1", 0))
    monkeypatch.setenv("BACKEND_URL", f"http://127.0.0.1:{listener.getsockname()[1]}")
    monkeypatch.setenv("BACKEND_API_KEY_QUERY", "a+b&c")
    monkeypatch.setenv("BACKEND_HTTP_BEARER", "the-token")
    order = {"id": "o1", "amount": 2.5, "part": {"name": "a", "parts": [{"name": "b", "parts": []}]}}
    calls = [
        Call("search", {"tag": ["a b", "é"], "x_trace": "t1"}),
        Call("create", order | {"dry": True}),
        Call("rename", {"id": "a?b#c 100%", "body": order}),
        Call("remove", {"id": 7}),
        Call("create", order | {"part": {"name": "a", "parts": [{"name": 1}]}}),
    ]

    async def main():
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        serving = asyncio.create_task(server.serve([listener]))
        async with Gateway(read_settings(tmp_path / "policy" / "gateway.conf")) as gateway:
            retries = [tool.retry for tool in gateway.tools(AGENT)]
            results = [await gateway.call(call, AGENT) for call in calls]
        server.should_exit = True
        await serving
        return retries, results

    retries, (found, created, renamed, removed, invalid) = asyncio.run(main())
    assert retries == ["read_only"] + ["side_effecting"] * 3
    assert found.value == [True, False, ["a b", "é"], "t1"]
    assert created.value == [True, True, order]
    assert renamed.value == ["a?b#c 100%", "o1"]
    assert (removed.code, "no order 7" in removed.message) == ("tool_error", True)
    assert invalid.code == "invalid_arguments"


@pytest.mark.parametrize(("write", "encoding"), [(json.dumps, "utf-8-sig"), (yaml.safe_dump, "utf-16")])
def test_openapi_3_0_schemas_keep_their_meaning(drafted, write, encoding):
    identifier, pet = ({"$ref": f"#/components/schemas/{name}"} for name in ("Id", "Pet"))
    age = {"type": "integer", "format": "int32", "minimum": 0, "exclusiveMinimum": True, "nullable": True}
    mother = {"allOf": [pet], "nullable": True}
    components = {
        "parameters": {"id": {"name": "id", "in": "path", "required": True, "schema": identifier}},
        "schemas": {
            "Id": TEXT | {"readOnly": True},
            "Pet": {
                "properties": {"id": identifier, "age": age, "mother": mother},
                "required": ["id", "age"],
            },
        },
    }
    paths = {"/pets/{id}": {"parameters": [{"$ref": "#/components/parameters/id"}], "put": body(pet)}}
    output, engine, _ = drafted(paths, write, encoding, components=components)

    def allows(**arguments):
        return engine.preview(Call("put_pets_id", arguments), AGENT).allowed

    assert "loosened" not in output
    assert allows(id="p", age=None, mother={"age": 3, "mother": None})
    assert not allows(age=1)
    assert not allows(id="p", age=0)
    assert not allows(id="p", age=1, mother={"age": 3, "id": "mine"})


def test_names_never_clash(drafted):
    parameters = [{"name": "id", "in": place, "schema": TEXT} for place in ("path", "query", "header")]
    parameters.append({"name": "body", "in": "query", "explode": False, "schema": {"type": "array"}})
    operation = {"operationId": "a/b", "parameters": parameters, **body({"properties": {"id": TEXT}})}
    _, _, [api] = drafted({"/a/{id}": {"post": operation, "put": operation}})
    assert list(api.tools) == ["a_b", "a_b_2"]
    route = api.tools["a_b"]
    assert (route.path, route.query) == ("/a/{path_id}?body={body}", ("id",))
    assert (route.headers, route.body) == ({"id": "{header_id}"}, "request_body")


def test_what_cannot_be_imported_is_named(drafted):
    cookie = {"name": "c", "in": "cookie", "required": True}
    deep = {"name": "f", "in": "query", "style": "deepObject", "schema": {"type": "object"}}
    paths = {
        "/fine": {"get": {"parameters": [deep]}, "head": {}},
        "/upload": {"post": body({}, "multipart/form-data")},
        "/remote": {"post": body({"$ref": "other.yaml#/A"})},
        "/loop": {"$ref": "#/paths/~1loop"},
        "/cookie": {"get": {"parameters": [cookie]}},
        "/odd": {"get": {"parameters": 7}},
        "/../up": {"get": {}},
        "/tls": {"get": {"security": [{"tls": []}]}},
    }
    output, engine, [api] = drafted(paths, components={"securitySchemes": {"tls": {"type": "mutualTLS"}}})
    assert list(engine.policy.tools) == list(api.tools) == ["get_fine"]
    assert "not imported: POST /upload: its body is multipart/form-data, not JSON" in output
    assert "not imported: get_fine: the query parameter 'f'" in output
    assert output.count("not imported: ") == 9


def test_a_document_cannot_read_the_environment(drafted, monkeypatch):
    monkeypatch.setenv("HOME_KEY", "mine")
    monkeypatch.setenv("BACKEND_HOME_KEY", "theirs")
    _, _, [api] = drafted(
        {"/$HOME_KEY/a b": {"get": {}}},
        servers=[{"url": "https://{zone}.example/$HOME_KEY", "variables": {"zone": {"default": "eu"}}}],
        security=[{"HOME_KEY": []}],
        components={"securitySchemes": {"HOME_KEY": {"type": "apiKey", "in": "header", "name": "X-Key"}}},
    )
    assert (api.url, api.headers) == ("https://eu.example/%24HOME_KEY", {"X-Key": "theirs"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"swagger": "2.0"}', "convert it to OpenAPI 3"),
        ("openapi: 3.1.0\npaths: [", "not valid YAML"),
        ("openapi: 3.1.0\npaths: 7", "not valid OpenAPI"),
        ("openapi: 3.1.0\npaths: {}", "no tool definition"),
    ],
)
def test_a_bad_document_writes_nothing(init, tmp_path, text, cause):
    result = init(text)
    assert (result.exit_code, cause in result.output) == (2, True)
    assert not (tmp_path / "policy").exists()


def test_a_short_name_that_is_taken_stays_long_and_colon_paths_are_left_out(drafted):
    paths = {path: {"get": {"operationId": f"read_{path[1:]}_get"}} for path in ("/a", "/b", "/c/:id")}
    output, engine, _ = drafted(paths)
    assert list(engine.policy.tools) == ["read", "read_b_get"]
    assert "GET /c/:id: its path has :name" in output
