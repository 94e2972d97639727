"""A recorded call, and the fields that say who made it and when."""

import math
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from callgate.admission.ticket import NO_RESULT

_LAST_SECOND = 1e11  # a larger Unix time is in milliseconds, or a finer unit
_ARGUMENTS = ("arguments", "args", "input", "parameters", "params")


class BadRecord(Exception):
    """Its text names the cause, and never quotes the record."""


class Who(Struct, frozen=True):
    """A caller, as far as the record tells."""

    id: str | int | None = None
    roles: tuple[str, ...] | None = None
    tenant: str | int | None = None
    attrs: dict[str, Any] = {}


class Setting(Struct, frozen=True):
    """What a conversation says for all its calls, and a call may say for itself."""

    who: Who = Who()
    session: str | None = None
    time: float | None = None
    conversation: int | None = None  # numbers the file's conversations; None for a call that stands alone


class Recorded(Struct):
    line: int
    name: str
    arguments: Any
    setting: Setting
    id: str | None = None
    result: Any = NO_RESULT
    failed: bool = False
    kind: Literal["function", "provider", "unsupported"] = "function"
    marks: tuple[str, ...] = ()
    idempotency_key: str | None = None


def tool_named(record: dict[str, Any]) -> str | None:
    """A tool is given by its name or by its definition."""
    tool = record.get("tool")
    name = tool.get("name") if isinstance(tool, dict) else tool
    return name if isinstance(name, str) else None


def is_call(record: dict[str, Any]) -> bool:
    """Whether it surely is one, whatever else it holds. A transcript too may have a `name` and an `input`."""
    has_arguments = any(isinstance(record.get(key), dict) for key in _ARGUMENTS) or "arguments" in record
    return "messages" not in record and ("tool" in record or ("name" in record and has_arguments))


def read_call(line: int, record: Any, outer: Setting, tool: str | None = None) -> Recorded:
    """`tool` is for a call that names none."""
    if not isinstance(record, dict):
        raise BadRecord("a call must be a JSON object")
    if isinstance(record.get("function"), dict):
        record = record | record["function"]
    name = tool_named(record) or record.get("name", tool)
    if not isinstance(name, str):
        raise BadRecord("a call must have text in `name` or `tool`")
    if "args_digest" in record:
        raise BadRecord("this is an audit event, which holds no arguments to judge")
    arguments = next((record[key] for key in _ARGUMENTS if key in record), None)
    result, failed = record.get("result", NO_RESULT), bool(record.get("error") or record.get("is_error"))
    marks, key = record.get("marks") or [], record.get("idempotency_key")
    if not isinstance(marks, list) or not all(isinstance(mark, str) for mark in marks):
        raise BadRecord("`marks` must be a list of text")
    if not isinstance(key, str | None):
        raise BadRecord("`idempotency_key` must be text")
    setting = read_setting(record, outer)
    return Recorded(line, name, arguments, setting, None, result, failed, "function", tuple(marks), key)


def read_setting(record: dict[str, Any], outer: Setting) -> Setting:
    return replace(read_moment(record, outer), who=_who(record, outer.who))


def read_moment(record: dict[str, Any], outer: Setting) -> Setting:
    """The session and time alone, since a message's `role` and `caller` mean other things."""
    session = record.get("session", record.get("session_id"))
    if not isinstance(session, str | int | None):
        raise BadRecord("`session` must be text or a whole number")
    session = outer.session if session is None else str(session)
    return Setting(outer.who, session, _time(record, outer.time), outer.conversation)


def _who(record: dict[str, Any], outer: Who) -> Who:
    said = {key: record[key] for key in ("roles", "tenant", "attrs") if record.get(key) is not None}
    if record.get("role") is not None:
        said.setdefault("roles", [record["role"]])
    if (caller := record.get("caller")) is not None:
        said |= caller if isinstance(caller, dict) else {"id": caller}
    if not said:
        return outer
    if said.keys() <= set(Who.__struct_fields__):
        try:
            return msgspec.convert(asdict(outer) | said, Who)
        except msgspec.ValidationError, UnicodeError:
            pass
    raise BadRecord("a caller has only an `id`, `roles` (a list of text), a `tenant` and `attrs` (an object)")


def _time(record: dict[str, Any], otherwise: float | None) -> float | None:
    written = record.get("time", record.get("timestamp"))
    if written is None:
        return otherwise
    try:
        if isinstance(written, str) and not written.replace(".", "", 1).isdigit():
            moment = datetime.fromisoformat(written)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if not isinstance(written, bool) and math.isfinite(seconds := float(written)):
            while seconds > _LAST_SECOND:
                seconds /= 1000
            return seconds
    except ValueError, TypeError, OverflowError:
        pass
    raise BadRecord("`time` must be a Unix time or an ISO 8601 date and time")
