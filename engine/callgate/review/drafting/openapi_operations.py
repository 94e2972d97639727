"""Turns one OpenAPI operation into a tool's schema, its route, and the credentials that it needs."""

import re
from typing import Any, Literal
from urllib.parse import quote

from callgate.policy.hints import quoted
from callgate.policy.schema import keywords as kw
from callgate.review.drafting.definitions import DraftError, Note
from callgate.review.drafting.openapi_objects import Body, Operation, Parameter, Scheme, Server, parsed
from callgate.review.drafting.openapi_schemas import References, arguments_schema

URL_VARIABLE = "BACKEND_URL"

_TEMPLATED = re.compile(r"\{([^{}]+)\}")
_NAME = re.compile(r"\S(.*\S)?")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_NOT_THE_CALLERS = re.compile(
    "accept(-encoding)?|content-(type|length)|connection|cookie|host|idempotency-key|transfer-encoding|upgrade"
)
_CREDENTIAL = re.compile(r"authorization|api.?key|(access|auth|private).?token|secret|^x-(token|key)$")
_JSON = re.compile(r"application/([\w.-]+\+)?json|\*/\*", re.ASCII)
_FLAT_KEYS = kw.ANNOTATIONS | {"type", "properties", "required", "additionalProperties", "xml"}


class Request:
    """Raises DraftError if the gateway could not send it."""

    def __init__(
        self, tool: str, method: str, path: str, operation: Operation, references: References
    ) -> None:
        self.tool, self.references = tool, references
        self.notes: list[Note] = []
        self.route: dict[str, Any] = {"method": method, "path": ""}
        self.secret_headers: dict[str, str] = {}
        self._secret_query: dict[str, str] = {}
        self._properties: dict[str, Any] = {}
        self._required: list[str] = []

        self._add_security(operation.security or [])
        listed = [parsed(references.follow(p), Parameter, "a parameter") for p in operation.parameters or ()]
        parameters = {(p.place, p.name.lower() if p.place == "header" else p.name): p for p in listed}
        usable = [p for p in parameters.values() if self._is_argument(p)]
        # A query's arguments come first, since only they cannot be renamed.
        query = self._add_query([p for p in usable if p.place == "query"])
        self.route["path"] = self._add_path(path, {p.name: p for p in usable if p.place == "path"}) + query
        for parameter in (p for p in usable if p.place == "header"):
            name = self._add(parameter, parameter.name.lower().replace("-", "_"))
            self.route.setdefault("headers", {})[parameter.name] = f"{{{name}}}"
            self._note("assumed", f"the model may choose the header {parameter.name}")
        if operation.request_body is not None:
            self._add_body(parsed(references.follow(operation.request_body), Body, "its body"))
        self.url = _base_url(operation.servers or [])
        if self._secret_query:
            self.url += "?" + "&".join(f"{quote(n, safe='')}={v}" for n, v in self._secret_query.items())
        self.schema = arguments_schema(self._properties, self._required, references)

    def _note(self, kind: Literal["assumed", "not imported"], text: str) -> None:
        self.notes.append(Note(kind, self.tool, text))

    def _leave_out(self, cause: str, required: bool) -> None:
        if required:
            raise DraftError(cause)
        self._note("not imported", f"{cause}; it is optional, so the tool does without it")

    def _add_security(self, alternatives: list[dict[str, Any]]) -> None:
        for names in filter(None, alternatives):
            schemes = {name: self._scheme(name) for name in names}
            if all(map(_is_one_secret, schemes.values())):
                for name, scheme in schemes.items():
                    self._add_secret(scheme, _variable(name))
                return
        if alternatives and all(alternatives):
            raise DraftError(
                "the gateway can send only a key, a token or Basic credentials, and none will do"
            )

    def _scheme(self, name: str) -> Scheme:
        pointer = quote(name.replace("~", "~0").replace("/", "~1"), errors="replace")
        node = self.references.follow({"$ref": f"#/components/securitySchemes/{pointer}"})
        return parsed(node, Scheme, f"the security scheme {quoted(name)}")

    def _add_secret(self, scheme: Scheme, variable: str) -> None:
        if scheme.type != "apiKey":
            self.secret_headers["Authorization"] = f"{scheme.scheme.title()} {variable}"
        elif scheme.place == "query":
            self._secret_query[scheme.name] = variable
        elif scheme.place == "cookie":
            cookies = [self.secret_headers.get("Cookie"), f"{scheme.name}={variable}"]
            self.secret_headers["Cookie"] = "; ".join(filter(None, cookies))
        else:
            self.secret_headers[scheme.name.title()] = variable

    def _is_argument(self, parameter: Parameter) -> bool:
        name, place = parameter.name, parameter.place
        if place == "query" and name in self._secret_query:
            return False
        if place == "header" and (
            name.title() in self.secret_headers or _NOT_THE_CALLERS.fullmatch(name.lower())
        ):
            return False
        if fault := self._fault(parameter):
            self._leave_out(
                f"the {place} parameter {quoted(name)} {fault}", parameter.required or place == "path"
            )
        elif place == "header" and _CREDENTIAL.search(name.lower()):
            self.secret_headers[name.title()] = _variable(name)
            self._note("assumed", f"the header {name} is a credential, so it comes from the environment")
            return False
        return not fault

    def _fault(self, parameter: Parameter) -> str | None:
        shapes = self.references.shapes(parameter.schema)
        if parameter.place == "cookie":
            return "cannot be sent"
        spelling = _HEADER_NAME if parameter.place == "header" else _NAME
        if not (spelling.fullmatch(parameter.name) and parameter.name.isprintable()):
            return "has no valid name"
        if parameter.content or "object" in shapes or (shapes and parameter.place != "query"):
            return "is not a plain value"
        if parameter.style not in (None, "form", "simple") and (shapes or parameter.place == "path"):
            return None if parameter.explode and shapes else f"has the style {quoted(parameter.style)}"
        return None

    def _add(self, parameter: Parameter, name: str) -> str:
        while name in self._properties:
            name = f"{parameter.place}_{name}"
        schema = parameter.schema
        if parameter.description and isinstance(schema, dict):
            schema = schema | {"description": parameter.description}
        self._properties[name] = schema
        if parameter.required or parameter.place == "path":
            self._required.append(name)
        return name

    def _add_query(self, parameters: list[Parameter]) -> str:
        """The template for those whose items are joined by commas."""
        joined = [p for p in parameters if p.explode is False and self.references.shapes(p.schema)]
        if names := [self._add(p, p.name) for p in parameters if p not in joined]:
            self.route["query"] = names
        pairs = [f"{quote(p.name, safe='')}={{{self._add(p, _plain(p.name))}}}" for p in joined]
        return "?" + "&".join(pairs) if pairs else ""

    def _add_path(self, path: str, parameters: dict[str, Parameter]) -> str:
        pieces = _TEMPLATED.split(path)
        literal = "x".join(pieces[::2])
        if not literal.startswith("/") or re.search(r"[{}#?]|/(\.|%2e){1,2}(/|$)", literal, re.IGNORECASE):
            raise DraftError("its path is not a plain path that starts with /")
        if re.search(r"/:[A-Za-z_]", "0".join(pieces[::2])):
            raise DraftError("its path has :name, which OpenAPI writes as {name}")
        names = {
            name: self._add(
                parameters.get(name, Parameter(name, "path", schema={"type": "string"})), _plain(name)
            )
            for name in dict.fromkeys(pieces[1::2])
        }
        pieces[1::2] = [f"{{{names[name]}}}" for name in pieces[1::2]]
        pieces[::2] = [_escaped(piece, safe="/:@!'()*+,;=") for piece in pieces[::2]]
        return "".join(pieces)

    def _add_body(self, body: Body) -> None:
        kinds = {kind.partition(";")[0].strip().lower(): media or {} for kind, media in body.content.items()}
        kind = (
            "application/json" if "application/json" in kinds else next(filter(_JSON.fullmatch, kinds), None)
        )
        if self.route["method"] == "GET":
            return self._leave_out("a GET's body cannot be sent", body.required)
        if kind is None:
            return self._leave_out(f"its body is {' or '.join(kinds) or 'empty'}, not JSON", body.required)
        if kind not in ("application/json", "*/*"):
            self.route.setdefault("headers", {})["Content-Type"] = kind
        schema = kinds[kind].get("schema", {})
        if self._spread(self.references.follow(schema), body.required):
            return None
        name = "body"
        while name in self._properties:
            name = f"request_{name}"
        self._properties[name], self.route["body"] = schema, name
        self._required += [name] if body.required else []
        return None

    def _spread(self, body: Any, is_required: bool) -> bool:
        """Puts the body's fields beside the parameters, if they mean the same there."""
        if self.route["method"] == "DELETE" or not _is_record(body):
            return False
        hidden = self.references.read_only(body)
        fields = {name: node for name, node in body["properties"].items() if name not in hidden}
        required = [name for name in body.get("required", []) if str(name) not in hidden]
        if fields.keys() & self._properties.keys() or (required and not is_required):
            return False
        self._properties |= fields
        self._required += required
        return True


def _is_record(schema: Any) -> bool:
    return (
        isinstance(schema, dict)
        and all(key in _FLAT_KEYS or key.startswith("x-") for key in schema)
        and isinstance(schema.get("properties"), dict)
        and bool(schema["properties"])
        and isinstance(schema.get("required", []), list)
        and schema.get("additionalProperties", False) is False
    )


def _is_one_secret(scheme: Scheme) -> bool:
    if scheme.type == "apiKey":
        return scheme.place == "query" or bool(_HEADER_NAME.fullmatch(scheme.name))
    return scheme.type in ("http", "oauth2", "openIdConnect") and scheme.scheme.lower() in ("basic", "bearer")


def _plain(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def _variable(name: str) -> str:
    """The prefix keeps a document from naming a secret that is meant for something else."""
    words = re.findall("[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z0-9]+", name)
    return "$BACKEND_" + ("_".join(words).upper() or "KEY")


def _escaped(text: str, safe: str) -> str:
    """`$` is among what it escapes, so a document's text never reads the environment."""
    return re.sub("%(?![0-9a-fA-F]{2})", "%25", quote(text, safe=f"%{safe}", errors="replace"))


def _base_url(servers: list[Server]) -> str:
    server = servers[0] if servers else Server("")
    url = _TEMPLATED.sub(
        lambda match: str(server.variables.get(match[1], {}).get("default", "{")), server.url
    )
    if re.fullmatch(r"https?://[\w.:\[\]-]+(/[^{?#]*)?", url, re.ASCII):
        return _escaped(url.rstrip("/"), safe="/:[]")
    path = url.rstrip("/") if re.fullmatch(r"/[^/{?#][^{?#]*", url) else ""
    return f"${URL_VARIABLE}" + _escaped(path, safe="/:")
