"""Warnings about a prefix, suffix or pattern that allows more URLs, paths or addresses than it seems to."""

import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from callgate.errors import Problem
from callgate.policy.hints import quoted
from callgate.policy.model import Rule, Tool
from callgate.policy.paths import EVERY
from callgate.policy.schema.graph import Graph
from callgate.policy.schema.validator import matcher
from callgate.review.warnings.anchors import convert_to_globs, unanchored
from callgate.review.warnings.survey import Survey
from callgate.review.warnings.uses import Use, list_uses

# A value's kind is told by the operand, else by its `format`, else by the last word of its name.
_KIND_BY_GLOB: Final = {
    "url": r".*://",
    "path": r"\*?(\.{0,2}/|[A-Za-z]:[/\\])\S*$",
    "address": r".*@.*\w\.\w",
}
_KIND_BY_FORMAT: Final = {
    "url": {"uri", "iri", "uri-reference", "iri-reference"},
    "address": {"email", "idn-email"},
}
_KIND_BY_NAME: Final = {
    "url": "url|uri|link|href|endpoint|webhook",
    "path": "path|file|filename|filepath|dir|directory|directories|folder|cwd",
    "address": "email|recipient|to|cc|bcc",
}
_SCHEME_ONLY: Final = re.compile(r"\*?[a-zA-Z+]*(:/{0,2})?\*?")
_WHOLE_ORIGIN: Final = re.compile(r"[\w+]+://[^/*]+/\*")


class _Finding(NamedTuple):
    excess: str  # what else the test allows
    fix: str
    sample: str  # one such value, which the schema may refuse
    guard: str | None = None  # the test that would refuse it


def find_loose_matches(survey: Survey) -> Iterator[Problem]:
    uses = [use for use in list_uses(survey) if use.excuses]
    guards = [use for use in uses if use.test.name in ("host_in", "under")]
    for use in uses:
        name, operand = use.test.name, use.test.operand
        if name not in ("matches", "starts_with", "ends_with"):
            continue
        tools = use.tools if use.path.root == "args" else ()  # the model chooses no other value
        if finding := next((found for tool in tools for found in _inspect(survey, use, tool, guards)), None):
            yield use.problem(survey, f"{name} {quoted(operand)} also allows {finding.excess}", finding.fix)
        elif name == "matches" and (complaint := unanchored(operand)):
            yield use.problem(survey, *complaint)


def _inspect(survey: Survey, use: Use, tool: Tool, guards: list[Use]) -> Iterator[_Finding]:
    shape = survey.shape(tool).at(use.steps[1:])
    nodes = list(Graph(tool.schema).sure(shape.sure, "string")) if shape else []
    if shape is None or any({"enum", "const"} & node.keys() for node in nodes):
        return
    formats = {node["format"] for node in nodes if "format" in node}
    name = next(step for step in reversed(use.steps) if step != EVERY)
    guarded = {guard.test.name for guard in guards if _is_guarding(guard, use, tool)}
    for glob in _list_globs(use):
        finding = _judge_glob(glob, _infer_kind(glob, formats, name), formats) if "*" in glob else None
        if finding and finding.guard not in guarded:
            patterns = (node["pattern"] for node in nodes if "pattern" in node)
            if all(matcher(pattern)(finding.sample) for pattern in patterns):
                yield finding


def _is_guarding(guard: Use, use: Use, tool: Tool) -> bool:
    """Whether a call that relies on `use` must pass `guard` too."""
    owner = guard.owner
    is_enforced = isinstance(owner, Rule) and not owner.shadow and not (owner.when and owner.unless)
    return (
        guard.steps == use.steps
        and (owner is use.owner or (is_enforced and any(other is tool for other in guard.tools)))
        and use.branches[: len(guard.branches)] == guard.branches
    )


def _list_globs(use: Use) -> list[str]:
    if use.test.name == "matches":
        return convert_to_globs(use.test.operand)
    literal = use.test.operand.replace("*", "x")
    return [f"{literal}*" if use.test.name == "starts_with" else f"*{literal}"]


def _infer_kind(glob: str, formats: set[str], name: str) -> str | None:
    last_word = re.split(r"[\W_]|(?<=[a-z])(?=[A-Z])", name)[-1].lower()
    kinds = [
        *(kind for kind, names in _KIND_BY_FORMAT.items() if names & formats),
        *(kind for kind, pattern in _KIND_BY_GLOB.items() if re.match(pattern, glob) and " " not in glob),
        *(kind for kind, pattern in _KIND_BY_NAME.items() if re.fullmatch(f"({pattern})s?", last_word)),
    ]
    # A name such as `to` may also hold a phone number or an account.
    return next(
        (kind for kind in kinds if kind != "address" or formats or re.search(r"@|\.[a-z]", glob)), None
    )


def _judge_glob(glob: str, kind: str | None, formats: set[str]) -> _Finding | None:
    if kind == "url" and not (_SCHEME_ONLY.fullmatch(glob) or _WHOLE_ORIGIN.fullmatch(glob)):
        if re.match(r"[\w+]+://[^/*]+/", glob):
            fix = "test the host with host_in, and do not rely on a prefix of a URL's path"
            return _Finding("any path on that host, through '..'", fix, glob.replace("*", "/../x"), "host_in")
        sample = re.sub(r"^\*", "https://other.example/", glob).replace("*", ".other.example/")
        return _Finding("URLs on other hosts", "test a URL with host_in", sample, "host_in")
    if kind == "path" and re.search(r"^[^*]*\w[^*]*\*|\w[/\\].*\*|^\*.*\w/\w", glob):
        sample = re.sub(r"^\*", "/other/", glob).replace("*", "/../x")
        return _Finding(
            "paths in other directories, as through '..'", "test a path with under", sample, "under"
        )
    if kind == "address":
        fix = "give the argument format: email, and test it with ends_with: '@DOMAIN'"
        if glob.endswith("*") or "*" in glob.partition("@")[2].lstrip("*"):
            return _Finding("addresses at other domains", fix, glob.replace("*", "x") + ".other.example")
        if "@" not in glob and not glob.startswith("*."):
            return _Finding("addresses at other domains", fix, glob.replace("*", "x@other"))
        if not formats & _KIND_BY_FORMAT["address"]:
            sample = glob.replace("*", "x@other.example,x" + "@x" * ("@" not in glob), 1)
            return _Finding("a list that includes other addresses", fix, sample)
    return None
