"""Changes to what a value is taken for: repairs by `coerce`, and defaults."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from callgate.checks.defaults import ANY_CASE, filled_defaults, find_lost_equivalences
from callgate.plain import to_json
from callgate.policy.model import Tool
from callgate.policy.paths import EVERY, ValuePath
from callgate.policy.reads import key_paths, paths_read
from callgate.policy.schema import Shape
from callgate.policy.vocabulary import ANY_TYPE
from callgate.review.diff.changes import NARROWER, UNDECIDED, WIDER, Change, Finding
from callgate.review.diff.facts import Readers
from callgate.review.diff.stored_state import REPEATS_RESTART, get_scopes, is_in_both
from callgate.review.meaning import Meaning, fingerprint

_ARGS = ValuePath(("args",))
_UNLISTED = "*"  # stands for any key that an object does not list
_MOST_PLACES = 500  # a recursive schema has no end of them


def value_changes(old: Meaning, new: Meaning, readers: Readers) -> Iterator[Change]:
    handed_on = _handed_on(old.tool, new.tool, readers)
    findings = list(_fillings(old, new, handed_on))
    if fingerprint(old.tool.schema) != fingerprint(new.tool.schema):
        findings += [*_repairs(old.tool, new.tool, handed_on), *_counts(old, new), *_repeats(old, new)]
        findings += [
            *_find_retyped_arguments(old.tool, new.tool),
            *_find_key_case_changes(old.tool, new.tool),
        ]
    for direction, summary in findings:
        yield Change(new.tool.name, direction, summary, new.tool.source_of("schema"))


def _handed_on(old: Tool, new: Tool, readers: Readers) -> dict[ValuePath, str]:
    """The arguments that are judged where no proof can follow them, and by what."""
    remembered = {
        path: f"it is remembered for session.{name}"
        for name, path in new.remember.items()
        if path.root == "args" and old.remember.get(name) == path and readers.read(name)
    }
    return remembered | ({_ARGS: "a Python check reads it"} if old.checks and new.checks else {})


def _fillings(old: Meaning, new: Meaning, handed_on: dict[ValuePath, str]) -> Iterator[Finding]:
    """A default is filled in only while the tool reads it, so an edited rule can change that too."""
    for path, reader in handed_on.items():
        argument = ValuePath(path.steps[:2])  # an outer object's default fills all that is in it
        for filled in sorted(filter(argument.holds, old.defaults | new.defaults)):
            if fingerprint(old.defaults.get(filled)) != fingerprint(new.defaults.get(filled)):
                yield UNDECIDED, f"{filled} is filled in differently when it is left out, and {reader}"


def _repairs(old: Tool, new: Tool, handed_on: Iterable[ValuePath]) -> Iterator[Finding]:
    """A value that one version repairs, the other may take as it is. That matters if anything reads it."""
    if not (old.coerce and new.coerce):
        return
    read = {*paths_read(old, shadow=False), *paths_read(new, shadow=False), *handed_on}
    same_definitions = fingerprint(old.schema.get("$defs")) == fingerprint(new.schema.get("$defs"))
    for count, (path, before, after) in enumerate(_places(old, new, read)):
        if count == _MOST_PLACES:
            yield UNDECIDED, "coerce may now repair arguments differently, and the policy reads them"
            return
        if _has_a_choice(before, after) and not (same_definitions and _are_alike(before, after)):
            yield UNDECIDED, f"coerce may now repair {path} differently, and the policy reads it"


def _places(old: Tool, new: Tool, read: set[ValuePath]) -> Iterator[tuple[ValuePath, Shape, Shape]]:
    """The arguments on the way to these paths, and inside them, with their shapes in both versions."""
    onward = defaultdict(set)
    for path in read:
        for length in range(1, len(path.steps)):
            onward[path.steps[:length]].add(path.steps[length])
    waiting = [(_ARGS, Shape.of(old.schema), Shape.of(new.schema), _ARGS in read)]
    for path, before, after, is_read in waiting:
        inside = {*before.names, *after.names, EVERY, _UNLISTED} if is_read else set()
        for step in sorted(onward[path.steps] | inside):
            one, other, inner = before.at([step]), after.at([step]), ValuePath((*path.steps, step))
            if one and other and not (_is_free(one) and _is_free(other)):
                yield inner, one, other
                waiting.append((inner, one, other, is_read or inner in read))


def _is_free(shape: Shape) -> bool:
    return shape.types == ANY_TYPE and not shape.names and all(node in (True, {}) for node in shape.sure)


def _has_a_choice(before: Shape, after: Shape) -> bool:
    """Whether text may be kept or decoded, or a null kept or dropped for a default."""
    types = before.types | after.types
    has_default = (before.default, after.default) != (None, None)
    return bool("string" in types and types - {"string", "null"}) or ("null" in types and has_default)


def _are_alike(before: Shape, after: Shape) -> bool:
    """Inside a union nothing is sure, so nothing is known to be alike."""
    is_same = before.types == after.types and fingerprint(before.sure) == fingerprint(after.sure)
    return is_same and bool(before.sure)


def _counts(old: Meaning, new: Meaning) -> Iterator[Finding]:
    kept = key_paths(old.tool, shadow=False) & key_paths(new.tool, shadow=False)
    before, after = filled_defaults(old.tool.schema, kept), filled_defaults(new.tool.schema, kept)
    for path in sorted(before.keys() & after.keys()):
        if fingerprint(before[path]) != fingerprint(after[path]):
            yield UNDECIDED, f"{path} has another default, and a limit or key counts by it"


def _repeats(old: Meaning, new: Meaning) -> Iterator[Finding]:
    """Defaults and formats say which calls are identical, and so name their counts in the store."""
    filled = {path.steps[:n] for path in old.defaults | new.defaults for n in range(len(path.steps) + 1)}
    ignored = set(old.tool.repeat.ignore) & set(new.tool.repeat.ignore)
    for one, other in ((old, new), (new, old)):
        word = "no longer" if one is old else "now"
        for path, default in find_lost_equivalences(one.tool.schema, other.tool.schema, _ARGS, ignored):
            if not is_in_both(path, old.tool, new.tool):
                continue
            if default is ANY_CASE:
                summary = f"{path} {word} compares without case"
            elif path.steps in filled:  # the call then has the default, which rules and limits judge
                yield WIDER, f"the default of {path} has changed, {REPEATS_RESTART}"
                continue
            else:
                summary = (
                    f"leaving out {path} {word} counts as repeating a call with {to_json(default).decode()}"
                )
            if one is new:
                yield NARROWER, summary
            yield WIDER, summary if one is old else f"{summary}, {REPEATS_RESTART}"


def _find_retyped_arguments(old: Tool, new: Tool) -> Iterator[Finding]:
    """A value that is repaired to another type gives its call another digest."""
    if old.coerce and new.coerce:
        for path, before, after in islice(_places(old, new, {_ARGS}), _MOST_PLACES):
            is_ignored = any(ignored.holds(path) for ignored in new.repeat.ignore)
            if not is_ignored and "string" in before.types - after.types and after.types - {"null"}:
                yield WIDER, f"coerce now converts a string at {path}, {REPEATS_RESTART}"


def _find_key_case_changes(old: Tool, new: Tool) -> Iterator[Finding]:
    """Limits and keys are also stored as spelt, so only breakers and slots lose state to a new format."""
    scopes = set(get_scopes(old).values()) & set(get_scopes(new).values())
    for key in sorted(key_paths(old, shadow=False) & key_paths(new, shadow=False)):
        for one, other in [(old, new), (new, old)] if key in scopes else [(old, new)]:
            for path, default in find_lost_equivalences(one.schema, other.schema, key):
                if default is ANY_CASE and is_in_both(path, old, new):
                    yield WIDER, f"the format of {path} has changed, so its spellings count under other keys"
