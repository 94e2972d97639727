"""Edits after which the engine no longer finds what it stored, or keeps it for less long.

Each is wider, even if the new policy is the stricter one from an empty store. `limits` covers counts.
"""

from collections.abc import Iterator
from typing import Any

from callgate.admission.repeats import compute_progress_ttl
from callgate.checks.free_text import build_free_text_remover, find_compared_positions
from callgate.policy.model import Policy, Scope, Tool
from callgate.policy.paths import EVERY, ValuePath
from callgate.policy.reads import condition_paths, key_paths
from callgate.policy.schema import Shape
from callgate.review.diff.changes import WIDER, Change
from callgate.review.meaning import Meaning, fingerprint
from callgate.review.roles import ROLES, inclusions
from callgate.review.wording import scope_text

type _Losses = Iterator[tuple[str, str]]
"""The tool's key to point at, and a summary."""

REPEATS_RESTART = "so counts of identical calls restart"


def find_lost_state(old: Meaning, new: Meaning) -> Iterator[Change]:
    for find_losses in (
        _find_lost_keys,
        _find_lost_scopes,
        _find_lost_repeats,
        _find_lost_denials,
        _find_shorter_holds,
        _find_lost_free_text,
    ):
        for key, summary in find_losses(old, new):
            yield Change(new.tool.name, WIDER, summary, new.tool.source_of(key))


def find_removal_effects(old: Policy, new: Policy) -> Iterator[Change]:
    """Yield what the tools that `new` lacks take with them."""
    removed = [tool for name, tool in old.tools.items() if name not in new.tools]
    removed_by_schema = {fingerprint((tool.schema, tool.retry.kind)): tool for tool in removed}
    for tool in (tool for name, tool in new.tools.items() if name not in old.tools and tool.roles):
        if original := removed_by_schema.get(fingerprint((tool.schema, tool.retry.kind))):
            summary = (
                f"if this is {original.name} renamed, its counts, keys and unknown outcomes are forgotten"
            )
            yield Change(tool.name, WIDER, summary, tool.source)
    remaining_ttl = compute_progress_ttl(new.tools.values())
    if any(tool.retry.kind != "read_only" for tool in new.tools.values()):
        for tool in (tool for tool in removed if compute_progress_ttl([tool]) > remaining_ttl):
            summary = (
                "it had the longest repeat.within, so a repeated write resets other repeat counts sooner"
            )
            yield Change(tool.name, WIDER, summary, tool.source_of("repeat"))


def has_explicit_concurrency(tool: Tool) -> bool:
    return "concurrency" in tool.sources


def _find_refilled_paths(old: Meaning, new: Meaning) -> list[ValuePath]:
    """Return the arguments of both versions that are filled in differently when a call leaves them out."""
    paths = sorted(old.defaults | new.defaults)
    changed = (p for p in paths if fingerprint(old.defaults.get(p)) != fingerprint(new.defaults.get(p)))
    return [path for path in changed if is_in_both(path, old.tool, new.tool)]


def is_in_both(path: ValuePath, old: Tool, new: Tool) -> bool:
    """Whether both schemas admit a value at `path`."""
    return all(Shape.of(tool.schema).at(path.steps[1:]) for tool in (old, new))


def _find_lost_keys(old: Meaning, new: Meaning) -> _Losses:
    before, after = old.tool.idempotency, new.tool.idempotency
    if before and after and sorted(before.key) != sorted(after.key):
        was, now = (" and ".join(map(str, keyed.key)) for keyed in (before, after))
        effect = "the keys in use are forgotten, and stop only an identical call"
        yield "idempotency", f"idempotency.key was {was}, and is {now}: {effect}"
    refilled = _find_refilled_paths(old, new)
    for path in sorted(key_paths(old.tool, shadow=False) & key_paths(new.tool, shadow=False)):
        effect = f"so what is counted or keyed by {path} is forgotten"
        for inner in refilled:
            if inner != path and path.holds(inner):
                yield "schema", f"{inner} is filled in differently when it is left out, {effect}"
        if path.overlaps(ROLES) and inclusions(old.policy) != inclusions(new.policy):
            yield "roles", f"what roles include has changed, {effect}"


def get_scopes(tool: Tool) -> dict[str, Scope]:
    scopes = {"breaker": tool.breaker.per} if tool.breaker else {}
    return scopes | ({"concurrency": tool.concurrency.per} if has_explicit_concurrency(tool) else {})


def _find_lost_scopes(old: Meaning, new: Meaning) -> _Losses:
    before, after = get_scopes(old.tool), get_scopes(new.tool)
    effects = {"breaker": "an open breaker closes", "concurrency": "the calls in flight no longer count"}
    for key in sorted(before.keys() & after.keys()):
        if before[key] != after[key]:
            edit = f"{key} was counted {scope_text(before[key])}, and is counted {scope_text(after[key])}"
            yield key, f"{edit}: at the reload, {effects[key]}"


def _find_lost_repeats(old: Meaning, new: Meaning) -> _Losses:
    before, after = old.tool.repeat, new.tool.repeat
    if before.reset and not after.reset:  # the reverse is wider as a setting
        yield "repeat", f"repeat.reset was true, and is false, {REPEATS_RESTART}"
    for path in after.ignore:
        is_new = not any(ignored.holds(path) for ignored in before.ignore)
        if is_new and is_in_both(path, old.tool, new.tool):
            yield "repeat", f"repeat.ignore gains {path}, {REPEATS_RESTART}"


def _find_lost_denials(old: Meaning, new: Meaning) -> _Losses:
    before, after = old.tool, new.tool
    if not before.asks:
        return
    if not after.asks and after.retry.kind == "read_only":
        if _asks_by_state(before):
            yield "approvers", "the tool no longer asks for approval, so its denied calls are forgotten"
        return
    if after.asks and after.approvers.ttl < before.approvers.ttl:
        yield "approvers", "approvers.ttl is shorter, so a denied call can be made again sooner"
    for path in _find_refilled_paths(old, new):
        yield "schema", f"{path} is filled in differently, so denials of calls that omit it are forgotten"


def _asks_by_state(tool: Tool) -> bool:
    """Whether a call that needed approval may stop needing it, so that only its denial refuses it."""
    rules = [rule for rule in tool.rules if rule.then == "approve" and not rule.shadow]
    reads_session = any(path.root == "session" for rule in rules for path in condition_paths(rule))
    return reads_session or len(rules) < len(tool.asks)


def _find_shorter_holds(old: Meaning, new: Meaning) -> _Losses:
    before, after = old.tool, new.tool
    if has_explicit_concurrency(before) and not has_explicit_concurrency(after):
        yield "concurrency", "concurrency is removed, so a dropped decision no longer holds its slot"
    if not before.side_effecting and after.retry.unknown_for is not None:
        yield "retry", "a call that timed out counted as a run, and is now forgotten after retry.unknown_for"
    if after.timeout < before.timeout:
        if has_explicit_concurrency(before):
            yield "timeout", "timeout is shorter, so an unsettled call frees its concurrency slot sooner"
        if before.breaker:
            yield "timeout", "timeout is shorter, so an unsettled probe of the breaker is replaced sooner"
        if after.retry.unknown_for is not None:
            yield "timeout", "timeout is shorter, so retry.unknown_for ends sooner for an unsettled call"


def _find_lost_free_text(old: Meaning, new: Meaning) -> _Losses:
    before, after = old.tool, new.tool
    if before.idempotency or not (before.side_effecting and after.side_effecting):
        return
    if (remove_before := build_free_text_remover(before)) is None:
        return
    effect = "a retry with other text can run while an outcome is unknown"
    if after.idempotency:
        yield "idempotency", f"idempotency is new, so {effect}, if its key differs or the first call had none"
    elif (remove_after := build_free_text_remover(after)) is None:
        yield "schema", f"no argument is free text any more, so {effect}"
    else:
        positions = (*find_compared_positions(before), *find_compared_positions(after))
        for path in sorted({path for path, _, is_leaf in positions if is_leaf and path.steps[1:]}):
            sample: Any = "text"
            for step in reversed(path.steps[1:]):
                sample = [sample] if step == EVERY else {step: sample}
            if remove_before(sample) != sample == remove_after(sample) and is_in_both(path, before, after):
                yield "schema", f"{path} is no longer free text, so {effect}"
