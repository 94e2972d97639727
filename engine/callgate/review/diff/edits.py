"""What was edited in a rule, limit or schema, in few words."""

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any

from callgate.plain import to_json
from callgate.policy.hints import harmless
from callgate.policy.model import Rule
from callgate.policy.schema.documents import Steps
from callgate.policy.schema.keywords import ANNOTATIONS
from callgate.review.meaning import Meaning, fingerprint
from callgate.review.wording import rule_text

_MOST_EDITS, _LONGEST = 3, 200
_SHORT, _CONTEXT = 80, 4  # characters that are shown whole; words kept on each side of an edit


def edit_text(was: str, now: str) -> str:
    """Long texts are cut down to where they differ."""
    if max(len(was), len(now)) > _SHORT:
        sides = [was.split(" "), now.split(" ")]
        same_start = _shared(*sides)
        same_end = _shared(*(words[same_start:][::-1] for words in sides))
        start, end = (max(same - _CONTEXT, 0) for same in (same_start, same_end))
        was, now = (
            "... " * bool(start) + " ".join(words[start : len(words) - end]) + " ..." * bool(end)
            for words in sides
        )
    return f"was [{harmless(was, _LONGEST)}], and is [{harmless(now, _LONGEST)}]"


def _shared(one: list[str], other: list[str]) -> int:
    """How many words they start with alike."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))


def rule_edit(before: Rule | None, after: Rule | None) -> str:
    was, now = (rule_text(rule) if rule else "" for rule in (before, after))
    if not (before and after):
        return f"is {'removed' if before else 'new'} ({harmless(was or now, _LONGEST)})"
    if before.shadow != after.shadow:
        return (
            "is now only logged (mode: shadow)"
            if after.shadow
            else f"is now enforced ({harmless(now, _LONGEST)})"
        )
    return "" if was == now else edit_text(was, now)


def schema_edits(old: Meaning, new: Meaning) -> str:
    found = _edits(old.tool.schema, new.tool.schema, "args", ())
    edits = [words for _, words in islice(found, _MOST_EDITS + 1)]
    return "; ".join(edits[:_MOST_EDITS]) + ("; and more" if edits[_MOST_EDITS:] else "")


def first_edit(old: Meaning, new: Meaning) -> Steps | None:
    return next((steps for steps, _ in _edits(old.tool.schema, new.tool.schema, "args", ())), None)


def _edits(old: Any, new: Any, path: str, steps: Steps) -> Iterator[tuple[Steps, str]]:
    """Each edit's place in the new schema, and its words."""
    if fingerprint(old) == fingerprint(new):
        return
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield steps, f"{path} is {'new' if old is None else 'removed' if new is None else 'changed'}"
        return
    for key in new | old:
        was, now, here = old.get(key), new.get(key), (*steps, key)
        if key in ANNOTATIONS - {"default"} or key.startswith("x-") or fingerprint(was) == fingerprint(now):
            continue
        if key in ("properties", "$defs"):
            for name in (now or {}) | (was or {}):
                inner = f"{path}.{name}" if key == "properties" else f"$defs.{name}"
                yield from _edits((was or {}).get(name), (now or {}).get(name), inner, (*here, name))
        elif key == "items":
            yield from _edits(was or {}, now or {}, f"{path}[*]", here)
        elif key in ("anyOf", "allOf") and was and now and len(was) == len(now):
            places = {id(branch): index for index, branch in enumerate(now)}
            for branch in zip(_less(was, now), _less(now, was), strict=False):
                yield from _edits(branch[0], branch[1], path, (*here, places[id(branch[1])]))
        elif key == "required":
            yield from ((here, f"{path}.{name} is now optional") for name in _less(was, now))
            yield from ((here, f"{path}.{name} is now required") for name in _less(now, was))
        elif key == "enum" and was and now:
            for verb, values in (("gains", _less(now, was)), ("loses", _less(was, now))):
                yield from [(here, f"{path} {verb} {json_text(values)[1:-1]}")] if values else ()
        elif key not in old or key not in new:
            yield here, f"{path} {'loses' if key in old else 'gains'} {key} {json_text(old.get(key, now))}"
        else:
            yield here, f"{path} {key} was {json_text(was)}, and is {json_text(now)}"


def _less(values: list[Any] | None, others: list[Any] | None) -> list[Any]:
    known = set(map(fingerprint, others or ()))
    return [value for value in values or () if fingerprint(value) not in known]


def json_text(value: Any) -> str:
    return harmless(to_json(value).decode(), _LONGEST // 2)
