"""Warnings about a mark that is only set or only read, and whose name is near another mark's."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Final

from callgate.errors import Problem
from callgate.policy.hints import nearest, quoted
from callgate.policy.model import Clause, Test
from callgate.policy.paths import EVERY, ValuePath
from callgate.review.meaning import truth_of
from callgate.review.warnings.survey import Survey
from callgate.review.warnings.uses import EQUALITIES, Use, list_uses

_MARK: Final = ValuePath(("session", "mark"))
_MIN_SIMILARITY: Final = 0.8


def find_unpaired_marks(survey: Survey) -> Iterator[Problem]:
    """A host may set and read any mark, so only a near miss is suspect."""
    uses = [use for use in list_uses(survey) if use.steps == ("session", "marks", EVERY)]
    setters = {mark: tool for tool in reversed(survey.policy.tools.values()) for mark in tool.marks}
    unread = {mark for mark in setters if not any(_is_reading(use, mark) for use in uses)}
    named = [(use, name) for use in uses if use.test.name in EQUALITIES for name in use.values]
    named = [(use, name) for use, name in named if isinstance(name, str)]
    reported = set()
    for use, name in named:
        single = use._replace(test=Test("eq", name, use.test.ignore_case))
        if any(_is_reading(single, mark) for mark in setters):
            continue
        if meant := nearest(name, unread) or _find_near_miss(name, setters):
            reported.add(meant)
            yield use.problem(
                survey, f"no tool sets the mark {quoted(name)}", f"did you mean {quoted(meant)}?"
            )
    for mark in unread - reported:
        if meant := _find_near_miss(mark, (name for _, name in named)):
            cause = f"no rule or limit reads the mark {quoted(mark)}"
            yield survey.problem(setters[mark].source_of("marks"), cause, f"did you mean {quoted(meant)}?")


def _is_reading(use: Use, mark: str) -> bool:
    test = use.test
    if test.name in EQUALITIES:
        test = Test("in", use.values, test.ignore_case)
    return truth_of(Clause(_MARK, test), {"session": {"mark": mark}}) is True


def _find_near_miss(name: str, candidates: Iterable[str]) -> str | None:
    meant = nearest(name, candidates)
    if meant is None or abs(len(meant) - len(name)) <= 1:
        return meant
    return meant if SequenceMatcher(None, name.lower(), meant.lower()).ratio() >= _MIN_SIMILARITY else None
