"""Plans and replies as the bytes that apply.lua reads and writes."""

import json
from hashlib import sha1
from importlib.resources import files
from struct import Struct

from callgate import StoreError
from callgate.plugin import plan as p

_SCRIPT = files(__package__).joinpath("apply.lua").read_bytes()
IN_FULL = (b"EVAL", _SCRIPT)
BY_DIGEST = (b"EVALSHA", sha1(_SCRIPT, usedforsecurity=False).hexdigest().encode())

# An answer is empty, or starts with a letter: R before a reply, B before a batch's answers, or one of these.
AGAIN = b"A"  # it only purged expired entries, and has more to purge
WAIT = b"W"  # the plan held, and has yet to reach a replica
UNFIT = b"F"  # followed by why this server must not be used

# What a request asks of the server's durability.
NO_DURABILITY, WAIT_FOR_REPLICA, REQUIRE_DURABILITY = range(3)

_LIMB = 10**15
_READS = {p.EXPECT, p.READ, p.LIST}
_SERVER_TIME = -1.0

_length = Struct(">I").pack
_head = Struct(">???Bdd").pack
_step = Struct(">BdI").pack
_numbers = Struct(">Idddd").pack
_NO_DETAIL = _length(0)
_REPLY = Struct(">xdidI")
_FOUND = Struct(">III")
_RECORD = Struct(">ddI")


class Unfit(StoreError):
    """The server, or the way to it, is set up wrongly. Waiting will not help."""


def sized(text: bytes) -> bytes:
    return _length(len(text)) + text


def writes(plan: p.Plan) -> bool:
    return not plan or not {step[0] for step in plan} <= _READS


def encode_head(
    writing: bool, inspecting: bool, creating: bool, durability: int, now: float | None, sequence: int
) -> bytes:
    if now is not None and now < 0:
        raise StoreError("the Redis store needs a clock that is not negative")
    return _head(writing, inspecting, creating, durability, _SERVER_TIME if now is None else now, sequence)


def encode_plan(plan: p.Plan, holder: str) -> bytes:
    encode = p.encode_name
    parts = [sized(encode(holder)), _length(len(plan))]
    for op, group, name, ttl, cap, weight, _ in plan:
        if op <= p.CHECK:
            cap_limbs = (cap, 0) if cap == p.UNLIMITED else divmod(cap, _LIMB)
            detail = _numbers(32, *divmod(weight, _LIMB), *cap_limbs)
        elif op == p.PUT:
            detail = sized(sized(encode(cap)) + p.encode_value(weight).encode())
        elif op == p.EXPECT and cap is not None:
            detail = sized(sized(encode(cap)))
        elif op == p.LIST and cap:
            detail = sized(b"%d" % cap)
        else:
            detail = _NO_DETAIL
        raw_group, raw_name = encode(group), encode(name)
        parts += (_step(op, ttl, len(raw_group)), raw_group, _length(len(raw_name)), raw_name, detail)
    return b"".join(parts)


def decode_reply(answer: bytes, plan: p.Plan) -> p.Reply | None:
    if not answer:
        return None
    now, failed_at, wait, cursor_size = _REPLY.unpack_from(answer)
    records = {}
    end = _REPLY.size + cursor_size
    cursor = answer[_REPLY.size : end].decode()
    while end < len(answer):
        index, name_size, record_size = _FOUND.unpack_from(answer, end)
        start = end + _FOUND.size + name_size
        end = start + record_size
        name = p.decode_name(answer[start - name_size : start])
        records[plan[index][1], name] = _decode_record(answer[start:end])
    if failed_at < 0:
        return p.Reply(now, records, cursor=cursor)
    failed = plan[failed_at]
    never = failed[0] == p.EXPECT or failed[5] > failed[4]
    return p.Reply(now, records, failed, None if never else wait)


def decode_batch(answer: bytes, plans: list[p.Plan]) -> list[p.Reply | None]:
    if len(plans) == 1:
        return [decode_reply(answer, plans[0])]
    replies, end = [], 1
    for plan in plans:
        start = end + 4
        end = start + int.from_bytes(answer[end:start])
        replies.append(decode_reply(answer[start:end], plan))
    return replies


def _decode_record(record: bytes) -> p.Record:
    expires, written, version_size = _RECORD.unpack_from(record)
    value_at = _RECORD.size + version_size
    version = p.decode_name(record[_RECORD.size : value_at])
    return p.Record(version, json.loads(record[value_at:]), written, expires)
