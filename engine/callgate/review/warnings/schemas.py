"""Warnings about a tool's arguments: loose patterns, formats that check nothing, and free text."""

from collections.abc import Iterator
from typing import Any

from jsonschema_rs import Draft202012, known_formats

from callgate.checks.free_text import find_compared_positions, find_free_text_paths
from callgate.errors import Problem
from callgate.policy.hints import quoted
from callgate.policy.model import Tool
from callgate.policy.paths import ValuePath
from callgate.policy.schema.graph import Graph, Node, reach
from callgate.policy.schema.keywords import subschemas
from callgate.review.warnings.anchors import unanchored
from callgate.review.warnings.survey import Survey, always_fires

# Beside those that are asserted, OpenAPI's hints, which promise no check.
_FORMATS = {*known_formats(Draft202012), "binary", "password", "int32", "int64", "float", "double"}


def _keywords(survey: Survey, keyword: str) -> Iterator[tuple[Tool, str]]:
    """The keyword's values, where passing it lets a call through."""
    for tool in {id(tool.schema): tool for tool in survey.policy.tools.values()}.values():
        graph = Graph(tool.schema)

        def onward(node: Node, graph: Graph = graph) -> list[Any]:
            positive = {key: value for key, value in node.items() if key not in ("not", "if")}
            return [*graph.always(node), *subschemas(positive)]

        yield from ((tool, node[keyword]) for node in reach([tool.schema], onward) if keyword in node)


def unanchored_patterns(survey: Survey) -> Iterator[Problem]:
    for tool, pattern in _keywords(survey, "pattern"):
        if complaint := unanchored(pattern):
            yield survey.problem(survey.in_schema(tool, "pattern", pattern), *complaint)


def unknown_formats(survey: Survey) -> Iterator[Problem]:
    for tool, name in _keywords(survey, "format"):
        if name not in _FORMATS:
            cause = f"the format {quoted(name)} is unknown, so it checks nothing"
            fix = "write a pattern in its place, or keep it as a note by naming it 'x-format'"
            yield survey.problem(survey.in_schema(tool, "format", name), cause, fix)


def free_text(survey: Survey) -> Iterator[Problem]:
    for tool in survey.policy.tools.values():
        if not tool.side_effecting or _reruns_are_bounded(tool):
            continue
        paths = list(map(str, find_free_text_paths(tool)))
        leaf_count = sum(is_leaf for _, _, is_leaf in find_compared_positions(tool))
        # Where free text is all that there is, other words are another effect.
        if paths and len(paths) < leaf_count:
            cause = f"{quoted(tool.name)} runs again if a retry rewords {' or '.join(paths)}"
            fix = "add an idempotency key that names the effect, or a limit per target"
            yield survey.problem(tool.source, cause, fix)


def _reruns_are_bounded(tool: Tool) -> bool:
    """By a key, by a limit for each target, or by a rule that lets no call run unseen."""
    per_target = any(
        isinstance(limit.per, ValuePath) and limit.per.root == "args" and not limit.shadow
        for limit in tool.limits
    )
    return bool(tool.idempotency or per_target or not tool.roles or any(map(always_fires, tool.rules)))
