"""The strings of a case: a proof that there are none, or some of them.

A walk grows with the product of its patterns, so a pattern joins it only once a text has broken it.
"""

from collections.abc import Callable, Iterator
from itertools import chain, count, filterfalse, islice
from typing import Final

from callgate.policy.patterns import join_literals
from callgate.policy.schema.validator import matcher
from callgate.review.proof.automata import MAX_STATES, Automaton, automaton
from callgate.review.proof.cases import Case
from callgate.review.proof.literals import LiteralList, parse_literals
from callgate.review.proof.walks import Demand, Walk, build_walk

MAX_SIZE: Final = 1_100_000  # of an example, in characters: just past the usual limit on arguments
_PER_GUIDE: Final = 20
_LONG: Final = 1000  # a text of this length costs too much to be built as a mere trial

_WORD: Final = "example"
_DATE, _TIME = r"2\d{3}-(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])", r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?"
_ZONE, _HOST = r"(Z|[+-]0\d:00)", r"([a-zA-Z0-9][a-z0-9-]{0,30}\.)+[a-zA-Z]{2,20}"
_PATH = r"(/[\w./?=&-]*)?"
_URL = ("https://example.com/", rf"https?://example\.com{_PATH}", rf"[a-z][a-z0-9]+://{_HOST}(:\d+)?{_PATH}")
_EMAIL = ("user@example.com", f"user@{_HOST}", r"\w[\w.+-]{0,30}@example\.com", rf"\w[\w.+-]{{0,30}}@{_HOST}")
_HOSTNAME = ("example.com", _HOST)
# For each format, a sample, and patterns that lead to others, the most natural first.
_FORMATS: Final[dict[str, tuple[str, ...]]] = {
    "date": ("2030-01-15", _DATE),
    "time": ("09:30:00Z", _TIME + _ZONE),
    "date-time": ("2030-01-15T09:30:00Z", f"{_DATE}T{_TIME}{_ZONE}"),
    "duration": ("P1D", r"P(\d+[DWMY]|T\d+[HMS])"),
    "ipv4": ("192.0.2.1", r"((1\d\d|2[0-4]\d|[1-9]?\d)\.){3}(1\d\d|[1-9]?\d)"),
    "ipv6": ("2001:db8::1", r"([0-9a-f]{1,4}:){1,6}:[0-9a-f]{1,4}"),
    "uuid": ("00000000-0000-4000-8000-000000000001", r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
    "json-pointer": ("/example", r"(/[^~]*)*"),
    "relative-json-pointer": ("0/example", r"\d(/[^~]*)*"),
    "regex": (_WORD, r"[\w /-]*"),
    **dict.fromkeys(["email", "idn-email"], _EMAIL),
    **dict.fromkeys(["hostname", "idn-hostname"], _HOSTNAME),
    **dict.fromkeys(["uri", "iri"], _URL),
    **dict.fromkeys(["uri-reference", "iri-reference", "uri-template"], (_URL[0], r"[\w./:-]*")),
}
# What every text of a format looks like. Proofs rest on these, so they must err on the side of matching.
OUTLINES: Final = {
    "date": r"^\d{4}-\d\d-\d\d$",
    "time": r"^..:..:...",
    "date-time": r"^\d{4}-\d\d-\d\d...:..:...",
    "duration": r"^P.",
    "ipv4": r"^\d{1,3}(\.\d{1,3}){3}$",
    "ipv6": r":.*:",
    "uuid": r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
    **dict.fromkeys(["email", "idn-email"], r"[^@]@[^@]"),
    **dict.fromkeys(["uri", "iri"], r"^[a-zA-Z][a-zA-Z0-9+.-]*:"),
    "hostname": r"^[a-zA-Z0-9.-]+$",
}
_MISFITS: Final = ("not valid (", "", "é", "{")  # each format refuses one of them
_INTERNATIONAL: Final = ("josé@example.com", "café.example", "https://example.com/café")


class Strings:
    def __init__(self, spend: Callable[[int], None]) -> None:
        self._spend = spend
        self._walks: dict[tuple[Demand, ...], Walk] = {}
        self._matchers: dict[str, Callable[[str], bool]] = {}
        self._automata: dict[str, Automaton | None] = {}

    def is_empty(self, case: Case) -> bool:
        outlines, excluded = _outlines(case), set(case.excluded())
        trials = chain(islice(_plain(case), 3), self._list_literals(case))
        if not outlines and any(text not in excluded and self._fits(case, text) for text in trials):
            return False
        if any(not own.literals for own in self._reduce_lists(case).values()):
            return True
        demands = [demand for demand in self._build_demands(case, outlines) if demand[0].is_exact]
        joined = demands if case.least > _LONG else []
        while lengths := (walk := self._walk(joined)).lengths(case.least, case.most):
            if joined == demands or not (
                broken := self._find_broken(demands, joined, self._text(walk, lengths[0], 0))
            ):
                return False
            joined = [*joined, broken]
        return walk.is_whole

    def candidates(self, case: Case) -> Iterator[str]:
        if case.least > MAX_SIZE:
            return
        excluded, formats = (
            set(case.excluded()),
            [name for name in case.operands("format") if name in _FORMATS],
        )
        first = [_FORMATS[name][0] for name in formats] or list(islice(_plain(case), 2))
        if case.facts("format", False):
            first += [
                *(text.ljust(case.least, "(") for text in _MISFITS),
                *(s for s, *_ in _FORMATS.values()),
            ]
            first += _INTERNATIONAL
        yield from (text for text in first if self._fits(case, text) and text not in excluded)
        yield from (
            text for text in self._list_literals(case) if self._fits(case, text) and text not in excluded
        )
        if not (formats or case.facts("pattern") or case.facts("pattern", False)):
            yield from (text for text in _plain(case) if text not in excluded)
        for guide in (guide for name in formats for guide in _FORMATS[name][1:]):
            yield from islice(
                self._walked(case, self._build_demands(case, [(f"^(?:{guide})$", True)])), _PER_GUIDE
            )
        yield from self._walked(case, self._build_demands(case, _outlines(case)))

    def _walked(self, case: Case, demands: list[Demand]) -> Iterator[str]:
        joined: list[Demand] = []
        for variant in count():
            walk = self._walk(joined)
            lengths = sorted(walk.lengths(case.least, case.most)[:8], key=lambda length: length == 0)
            if not lengths:
                return
            for length in lengths:
                text = self._text(walk, length, variant - len(joined))
                if broken := self._find_broken(demands, joined, text):
                    joined.append(broken)
                    break
                yield text

    def _text(self, walk: Walk, length: int, variant: int) -> str:
        self._spend(1 + length // 2)
        return walk.text(length, variant)

    def _walk(self, demands: list[Demand]) -> Walk:
        key = tuple(demands)
        if key not in self._walks:
            self._walks[key] = build_walk(key, self._spend)
        return self._walks[key]

    def _search(self, pattern: str, text: str) -> bool:
        self._spend(1 + len(text) // 100)
        return self._compile_matcher(pattern)(text)

    def _compile_matcher(self, pattern: str) -> Callable[[str], bool]:
        if pattern not in self._matchers:
            self._spend(20 + len(pattern) // 10)
            self._matchers[pattern] = matcher(pattern)
        return self._matchers[pattern]

    def _compile_automaton(self, pattern: str) -> Automaton | None:
        if pattern not in self._automata:
            machine = self._automata[pattern] = automaton(pattern)
            self._spend(len(machine.moves) if machine else MAX_STATES // 2)
        return self._automata[pattern]

    def _fits(self, case: Case, text: str) -> bool:
        facts = chain(case.facts("pattern"), case.facts("pattern", False))
        return case.least <= len(text) <= case.most and all(
            self._search(fact.operand, text) == fact.holds for fact in facts
        )

    def _find_broken(self, demands: list[Demand], joined: list[Demand], text: str) -> Demand | None:
        waiting = (demand for demand in demands if demand not in joined)
        return next(
            (demand for demand in waiting if self._search(demand[0].pattern, text) != demand[1]), None
        )

    def _build_demands(self, case: Case, more: list[tuple[str, bool]]) -> list[Demand]:
        """Each readable pattern, those that must match first. Excluded values make further ones."""
        reduced = {pattern: own.build_pattern() for pattern, own in self._reduce_lists(case).items()}
        patterns = [(reduced.get(pattern, pattern), True) for pattern in case.operands("pattern")] + more
        patterns += [(pattern, False) for pattern in case.operands("pattern", False)]
        excluded = (text for text in case.excluded() if self._fits(case, text))
        patterns += [(pattern, False) for pattern in join_literals(excluded, "^", "$")]
        return [
            (machine, must) for pattern, must in patterns if (machine := self._compile_automaton(pattern))
        ]

    def _reduce_lists(self, case: Case) -> dict[str, LiteralList]:
        """Each list of literals that must match, less the literals that a forbidden list covers."""
        forbidden = [(p, other) for p in case.operands("pattern", False) if (other := parse_literals(p))]
        reduced = {}
        for pattern in case.operands("pattern"):
            if own := parse_literals(pattern):
                literals = own.literals
                for other_pattern, other in forbidden:
                    if other.can_cover(own):
                        self._spend(1 + len(literals) // 20)
                        literals = tuple(filterfalse(self._compile_matcher(other_pattern), literals))
                reduced[pattern] = own._replace(literals=literals)
        return reduced

    def _list_literals(self, case: Case) -> Iterator[str]:
        """The first few literals of each list that must match."""
        return chain.from_iterable(own.literals[:_PER_GUIDE] for own in self._reduce_lists(case).values())


def _plain(case: Case) -> Iterator[str]:
    """Readable texts of a fitting length."""
    for number in count(1) if case.least <= MAX_SIZE else ():
        suffix = str(number) if number > 1 else ""
        if len(suffix) > case.most or not case.most:
            return
        yield (
            _WORD.ljust(case.least - len(suffix), "x")[: int(min(case.most, MAX_SIZE)) - len(suffix)] + suffix
        )


def _outlines(case: Case) -> list[tuple[str, bool]]:
    return [(OUTLINES[name], True) for name in case.operands("format") if name in OUTLINES]
