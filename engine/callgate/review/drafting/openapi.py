"""Drafts a policy and a gateway file from an OpenAPI 3 document."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from callgate.policy.documents import parse_document
from callgate.policy.hints import quoted
from callgate.policy.model import ANYONE
from callgate.policy.nodes import plain
from callgate.review.drafting.definitions import Definition, DraftError, Note
from callgate.review.drafting.files import POLICY_FILE
from callgate.review.drafting.openapi_objects import Operation, parsed
from callgate.review.drafting.openapi_operations import Request
from callgate.review.drafting.openapi_schemas import References
from callgate.review.drafting.policy import Draft, draft_policy
from callgate.review.drafting.sources import source_text
from callgate.review.drafting.spelling import flow

GATEWAY_FILE = "gateway.conf"

_METHODS = ("get", "post", "put", "patch", "delete")
_OTHER_METHODS = ("head", "options", "trace", "query")
_LONGEST_NAME = 64  # that every model provider takes
_YAML_MARK = re.compile(r"""^ *["']?(openapi|swagger)["']?\s*:""", re.MULTILINE)
_HEADER = f"""\
# A gateway file, in YAML. Its name does not end in .yaml, since a policy's folder is read whole.
# Each $NAME comes from the environment. Check each url: the credentials are sent there.
version: 1
policy: {POLICY_FILE}
store: sqlite:///callgate.db
"""


def read_openapi(data: bytes) -> dict[str, Any] | None:
    """The document in JSON or YAML, or None if this is some other source."""
    text, document = source_text(data), None
    if "openapi" not in text and "swagger" not in text:
        return None
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):  # the reader of other sources says what is wrong
            document = json.loads(text)
    elif _YAML_MARK.search(text.replace("\r", "\n")):
        read = parse_document(data, "", foreign=True)
        for problem in read.problems:
            raise DraftError(f"line {problem.source.line}: {problem.cause}; {problem.fix}")
        document = plain(read.root)
    if not isinstance(document, dict) or not document.keys() & {"openapi", "swagger"}:
        return None
    version = str(document.get("openapi", document.get("swagger")))
    if version.partition(".")[0] != "3":
        raise DraftError(f"it is OpenAPI {quoted(version)}; convert it to OpenAPI 3.0 or 3.1")
    return document


def draft_openapi(document: dict[str, Any], roles: Sequence[str] = ()) -> Draft:
    importer = _Importer(document)
    for path, item in parsed(document.get("paths") or {}, dict[str, Any], "'paths'").items():
        if not path.startswith("x-"):
            importer.add_path(path, item)
    draft = draft_policy(importer.definitions, roles, importer.notes)
    if not draft.tools:
        return draft
    requests = [importer.requests[tool.name] for tool in draft.tools]
    gateway = _HEADER + "".join(f"{line}\n" for line in _gateway_lines(requests, roles))
    notes = draft.notes + [note for request in requests for note in request.notes]
    return Draft({**draft.files, GATEWAY_FILE: gateway}, draft.tools, notes)


def variables_in(gateway: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\$(BACKEND_\w+)", gateway)))


class _Importer:
    def __init__(self, document: dict[str, Any]) -> None:
        self.references = References(document)
        shared = {key: document.get(key) for key in ("security", "servers")}
        self.shared = parsed(shared, Operation, "the document")
        self.definitions: list[Definition] = []
        self.requests: dict[str, Request] = {}
        self.notes: list[Note] = []

    def add_path(self, path: str, item: Any) -> None:
        try:
            item = parsed(self.references.follow(item), dict[str, Any], "it")
            common = parsed(item, Operation, "it")
        except DraftError as error:
            self.notes.append(Note("not imported", path, str(error)))
            return
        for method in (key for key in item if key in _METHODS + _OTHER_METHODS):
            subject = f"{method.upper()} {path}"
            try:
                self._add(method, path, parsed(item[method], Operation, "it"), common)
            except DraftError as error:
                self.notes.append(Note("not imported", subject, str(error)))
            except RecursionError:
                self.notes.append(Note("not imported", subject, "its schema nests too deeply"))

    def _add(self, method: str, path: str, own: Operation, common: Operation) -> None:
        if method not in _METHODS:
            raise DraftError("the gateway does not send this method")
        operation = replace(
            own,
            parameters=(common.parameters or []) + (own.parameters or []),
            servers=own.servers or common.servers or self.shared.servers,
            security=self.shared.security if own.security is None else own.security,
        )
        # FastAPI's ids repeat the path and the method after the function's name.
        wanted = (own.operation_id or "").removesuffix(re.sub(r"\W", "_", f"{path}_{method}"))
        if _name(wanted) in self.requests:
            wanted = own.operation_id or ""
        name = self._free_name(_name(wanted) or _name(f"{method} {path}"))
        request = self.requests[name] = Request(name, method.upper(), path, operation, self.references)
        texts = dict.fromkeys(text.strip() for text in (own.summary, own.description) if text)
        definition = Definition(name, "\n\n".join(texts), request.schema)
        if method == "get":
            definition = replace(definition, retry="read_only", retry_reason="it is a GET; confirm it")
        self.definitions.append(definition)

    def _free_name(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self.requests:
            number += 1
            name = f"{wanted[: _LONGEST_NAME - len(str(number)) - 1]}_{number}"
        return name


def _name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_")[:_LONGEST_NAME]


def _gateway_lines(requests: list[Request], roles: Sequence[str]) -> Iterator[str]:
    caller = {"id": "local", "roles": [role for role in dict.fromkeys(roles) if role != ANYONE]}
    yield f"stdio: {flow(caller)}  # to serve HTTP, put agents: in its place"
    yield ""
    yield "http:"
    # Each credential goes only to the operations that ask for it.
    apis: dict[tuple[str, str], list[Request]] = {}
    for request in requests:
        apis.setdefault((request.url, flow(request.secret_headers)), []).append(request)
    for number, ((url, headers), members) in enumerate(apis.items(), start=1):
        yield f"  api-{number}:" if number > 1 else "  api:"
        yield f"    url: {flow(url)}"
        if members[0].secret_headers:
            yield f"    headers: {headers}"
        yield "    tools:"
        yield from (f"      {flow(request.tool)}: {flow(request.route)}" for request in members)
