"""Finds the values of named fields in text that contains JSON or Python reprs.

Keys are recognised without their context, since prose, truncation and duplicate keys all defeat a parser.
"""

import re
from collections.abc import Iterable, Iterator

from callgate.checks.redaction.layers import ESCAPE, Layer, Span

_MAX_ESCAPE_LENGTH = 12  # a surrogate pair
_MAX_SCAN_PASSES = 8

_STRING = re.compile(r"""(["'])(?:[^"'\\]++|\\.?|(?!\1)["'])*+(\1)?""", re.DOTALL)
_LITERAL_GAP = re.compile(r"\n +b?")  # `pprint` wraps a long string as adjacent literals
_BARE_VALUE = re.compile(r"""[^\s,"'\\(){}\[\]<]*+""")
_BRACKET_TOKEN = re.compile(r"""(?P<open>[(\[{])|(?P<close>[)\]}])|["'\\]""")
_ANGLE_TOKEN = re.compile(r"""(?P<open><)|(?P<close>>)|["'\\]""")
_MEMBER_END = re.compile(
    r""",(?:\s|\\++n){0,256}+(["'])[^"'\\]{0,256}+\1:|[\s)\]}]{1,256}+["')\]}]{0,256}+\Z"""
)
_AMBIGUOUS_QUOTE = re.compile(r"""\\\\["']""")


class FieldFinder:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = frozenset(name.casefold() for name in names)
        max_length = _MAX_ESCAPE_LENGTH * max(map(len, self._names), default=1)
        # A quoted key consumes only its opening quote, so that a stray quote cannot mask the next key.
        self._key = re.compile(
            rf"""(["'])(?=(?P<quoted>(?:(?!\1)[^\\]|\\.){{0,{max_length}}}+)\1\s*+:\s*+(?P<value>))"""
            r"""|(?:(?<=\()|(?<=,\ ))(?P<keyword>\w++)=(?!=)"""
            r"""|\b(?P<attribute>\w++)=(?=\\*+["'])"""
            r"""|(?:(?<=\{)|(?<=[{,\ ]\ ))(?P<property>\w++):\ (?=\\*+["'\d\[{])"""  # as JavaScript prints it
        )

    def has_name(self, name: str) -> bool:
        return name.casefold() in self._names

    def may_match(self, text: str) -> bool:
        return bool(self._names) and (":" in text or "=" in text or "\\" in text)

    def find_spans(self, layers: list[Layer], stop: int) -> Iterator[Span]:
        """The spans of at least every value that starts before the offset `stop`."""
        original = layers[0].text
        if not self.may_match(original):
            return
        # `repr` doubles the backslashes of JSON in a string but does not escape its quotes. So a value with
        # a quote after two backslashes is read in each layer, until a reading ends at the next key.
        is_final: dict[int, bool] = {}  # by the value's original offset
        unclosed: dict[int, Span] = {}
        for layer in layers:
            text, scan_budget = layer.text, _MAX_SCAN_PASSES * len(layer.text)
            for start, quote_offset in self._find_keys(text, stop):
                offset = layer.map_offset(start)
                if is_final.get(offset):
                    continue
                end, is_in_layer = _scan_value(text, start)
                scan_budget -= end - start
                if scan_budget < 0:  # overlapping values would take quadratic time
                    yield offset, len(original), ""
                    break
                if not is_in_layer or end == start:
                    continue
                ends_member = _MEMBER_END.match(text, end) is not None
                is_final[offset] = ends_member or not _AMBIGUOUS_QUOTE.search(text, start, end)
                span = _build_span(layer, start, end, quote_offset, original)
                if end == len(text):
                    unclosed.setdefault(offset, span)
                    continue
                if ends_member:
                    unclosed.pop(offset, None)
                yield span
        yield from unclosed.values()

    def _find_keys(self, text: str, stop: int) -> Iterator[tuple[int, int | None]]:
        """For each named key, the offsets of its value and of its opening quote."""
        for key in self._key.finditer(text, 0, min(len(text), stop + 1)):
            if (name := key["quoted"]) is None:
                if self.has_name(key["keyword"] or key["attribute"] or key["property"]):
                    yield key.end(), None
            elif self.has_name(Layer(name).decode().text if "\\" in name else name):
                yield key.start("value"), key.start()


def _build_span(layer: Layer, start: int, end: int, quote_offset: int | None, original: str) -> Span:
    """A string keeps its quotes. Any other value gets its key's, escaped alike, so that JSON stays valid."""
    if string := _STRING.match(layer.text, start):
        return layer.map_offset(start + 1), layer.map_offset(end - bool(string[2])), ""
    quote = ""
    if quote_offset is not None:
        quote = original[layer.map_offset(quote_offset) : layer.map_offset(quote_offset + 1)]
    return layer.map_offset(start), layer.map_offset(end), quote


def _scan_value(text: str, start: int) -> tuple[int, bool]:
    """The end offset of the value at `start`, and False if the scan stopped at an escape outside any string.

    Such a value belongs to the next layer. A value that is never closed ends with `text`.
    """
    bare = _BARE_VALUE.match(text, start)
    assert bare
    offset = bare.end()
    if bare[0] in ("", "b") and (string := _STRING.match(text, offset)):
        while (gap := _LITERAL_GAP.match(text, string.end())) and (more := _STRING.match(text, gap.end())):
            if text.startswith(":", more.end()) or not more[2]:
                break
            string = more
        return string.end(), True
    if not text.startswith(("(", "[", "{", "<"), offset):
        return offset, not (bare[0] in ("", "b") and ESCAPE.match(text, offset))
    tokens, depth = _ANGLE_TOKEN if text[offset] == "<" else _BRACKET_TOKEN, 0
    while token := tokens.search(text, offset):
        offset = token.end()
        if token.lastgroup:
            depth += 1 if token.lastgroup == "open" else -1
            if depth == 0:
                return offset, True
        elif string := _STRING.match(text, token.start()):
            offset = string.end()
        elif ESCAPE.match(text, token.start()):
            return offset, False
    return len(text), True
