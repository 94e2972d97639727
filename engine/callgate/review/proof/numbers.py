"""The numbers of a case, in exact arithmetic."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import count, islice
from math import ceil, floor, gcd, lcm
from typing import Final

from callgate.review.proof.cases import Case
from callgate.review.proof.formulas import exact

_TRIES: Final = 200  # refused in a row, besides the excluded values, before a walk ends
_FINER: Final = tuple(Fraction(1, parts) for parts in (2, 10, 100, 10**4, 10**8))


class _Range:
    def __init__(self, case: Case) -> None:
        lows = [(bound, False) for bound in case.operands("minimum")]
        lows += [(bound, True) for bound in case.operands("maximum", False)]
        highs = [(bound, True) for bound in case.operands("maximum")]
        highs += [(bound, False) for bound in case.operands("minimum", False)]
        self.low: Fraction | None
        self.high: Fraction | None
        self.low, self.low_is_open = max(lows, default=(None, False))
        self.high, high_is_closed = min(highs, default=(None, True))
        self.high_is_open = not high_is_closed
        self.step: Fraction | None = None
        if steps := case.operands("multipleOf"):
            self.step = Fraction(lcm(*(s.numerator for s in steps)), gcd(*(s.denominator for s in steps)))
        self.avoided_steps = case.operands("multipleOf", False)
        self.excluded = {exact(value) for value in case.excluded()}

    def spans(self, value: Fraction) -> bool:
        above = self.low is None or value > self.low or (value == self.low and not self.low_is_open)
        return above and (
            self.high is None or value < self.high or (value == self.high and not self.high_is_open)
        )

    def allows(self, value: Fraction) -> bool:
        on_step = self.step is None or value % self.step == 0
        return on_step and value not in self.excluded and all(value % step for step in self.avoided_steps)

    def start(self) -> Fraction:
        """Where to look first: at an edge that was just crossed, or else as near to 1 as may be."""
        if self.low is not None and (self.low_is_open or (self.low > 1 and not self.high_is_open)):
            return Fraction(self.low)
        if self.high is not None and (self.high_is_open or self.high < 1):
            return Fraction(self.high)
        return Fraction(1)

    def walk(self, step: Fraction) -> Iterator[Fraction]:
        """The multiples of a step within the bounds, outwards from the start."""
        middle = self.start() / step
        up, down = floor(middle) + 1, ceil(middle) - 1
        if middle.denominator == 1 and self.spans(middle * step):
            yield middle * step
        for distance in count():
            inside = list(filter(self.spans, [(up + distance) * step, (down - distance) * step]))
            if not inside:
                return
            yield from inside


def is_empty(case: Case) -> bool:
    span = _Range(case)
    if span.low is not None and span.high is not None and span.low >= span.high:
        return not (span.spans(span.low) and span.allows(span.low))
    if span.step is None:
        return False
    if any(span.step % avoided == 0 for avoided in span.avoided_steps):
        return True
    tries = islice(enumerate(span.walk(span.step)), _TRIES + len(span.excluded) + 1)
    return not any(span.allows(value) or tried == _TRIES + len(span.excluded) for tried, value in tries)


def has_open_edge(case: Case) -> bool:
    return bool(case.facts("minimum", False) or case.facts("maximum", False))


def candidates(case: Case) -> Iterator[int | float]:
    """Whole numbers first, then ever finer fractions."""
    span = _Range(case)
    steps = [Fraction(span.step.numerator), span.step] if span.step else [Fraction(1), *_FINER]
    for step in dict.fromkeys(steps):
        misses = 0
        for value in span.walk(step):
            misses = 0 if span.allows(value) else misses + 1
            if misses > _TRIES + len(span.excluded):
                break
            if not misses:
                yield _plain(value)
    if span.low is not None and span.high is not None:
        yield from map(_plain, ((span.low + span.high) / 2, span.low, span.high))


def _plain(value: Fraction) -> int | float:
    return int(value) if value.denominator == 1 else float(value)
