"""Finds the matches of `output.patterns` in a text, its decoded layers and the scalars of JSON text."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, takewhile
from typing import Any

lazy import re2  # results are untrusted text too, so matching must take linear time

from callgate.checks.redaction.layers import Layer, Span, decode_layers

_JSON_START = re.compile(r"\s*+[\[{]")
_JSON_SCALAR = re.compile(r'"((?:[^"\\]++|\\.)*+)"|-?[0-9][0-9.eE+-]*+', re.DOTALL)
_BEFORE_QUOTE = re.compile(r'(?:[^"\\]++|\\.)*+(?=")', re.DOTALL)
_ANCHOR = re.compile(r"\$|(?<!\[)\^|\\\[\^|\\[Az]")
_TEXT_ANCHOR = re.compile(r"\\[Az]|\(\?[a-zA-Z]*-")  # these may anchor to the whole text despite (?m)


class PatternFinder:
    def __init__(self, patterns: Iterable[str]) -> None:
        patterns = list(patterns)
        self._patterns = [re2.compile(pattern) for pattern in patterns]
        self._has_anchor = any(map(_ANCHOR.search, patterns))
        self._line_patterns: list[Any] | None = None
        if not any(map(_TEXT_ANCHOR.search, patterns)):
            self._line_patterns = [re2.compile(f"(?m){pattern}") for pattern in patterns]

    def select_candidates(self, texts: list[str]) -> set[str]:
        """A superset of the `texts` that have a span, from one search of their concatenation per pattern."""
        if not self._patterns:
            return set()
        if self._line_patterns is None or len(texts) < 2:
            return set(texts)
        candidates = {text for text in texts if "\\" in text or _JSON_START.match(text)}
        texts = [text for text in texts if text not in candidates]
        joined, ends = "\n".join(texts), list(accumulate(len(text) + 1 for text in texts))
        for pattern in self._line_patterns:
            for match in pattern.finditer(joined):
                start, end = match.span()
                if start < end:
                    candidates.update(texts[bisect_right(ends, start) : bisect_right(ends, end - 1) + 1])
        return candidates

    def find_spans(self, layers: list[Layer], stop: int) -> list[Span]:
        """The spans of at least every match that starts before the offset `stop`."""
        spans = [span for pattern in self._patterns for span in find_matches(pattern, layers, stop)]
        if (spans or self._has_anchor) and _is_json(layers[0].text):
            spans += self._find_scalar_spans(layers[0].text, stop)
        return spans

    def matches_json_syntax(self, text: str) -> bool:
        """Whether a pattern has a match in the JSON `text` that a search of each scalar would miss."""
        for pattern in self._patterns:
            for match in pattern.finditer(text):
                start, end = match.span()
                if '"' in match.group() and (head := _BEFORE_QUOTE.match(text, start, end)):
                    ends_key = text.startswith('":', head.end())
                    if ends_key or not pattern.fullmatch(head[0]):
                        return True
        return False

    def _find_scalar_spans(self, text: str, stop: int) -> Iterator[Span]:
        """An anchor applies to each scalar, and a hidden number needs quotes for the JSON to stay valid."""
        tokens = list(takewhile(lambda token: token.start() < stop, _JSON_SCALAR.finditer(text)))
        scalars = [Layer(token[0] if token[1] is None else token[1]).decode() for token in tokens]
        candidates = self.select_candidates(list({scalar.text for scalar in scalars}))
        for token, scalar in zip(tokens, scalars, strict=True):
            if scalar.text not in candidates:
                continue
            spans = self.find_spans(decode_layers(scalar.text), stop)
            if token[1] is not None:
                base = token.start(1)
                for start, end, quote in spans:
                    yield (
                        base + scalar.map_offset(start),
                        base + scalar.map_offset(end),
                        json.dumps(quote)[1:-1],
                    )
            elif spans:
                yield *token.span(), '"'


def find_matches(pattern: Any, layers: list[Layer], stop: int) -> Iterator[Span]:
    """`pattern`, from `re2` or `re`, searches whole layers, so a match across `stop` is complete."""
    for layer in layers:
        for match in pattern.finditer(layer.text):
            start, end = match.span()
            if start >= stop:
                break
            if start < end:
                yield layer.map_offset(start), layer.map_offset(end), ""


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        with suppress(RecursionError):
            json.loads(text, strict=False, parse_int=len)
    except json.JSONDecodeError:
        return False
    return True
