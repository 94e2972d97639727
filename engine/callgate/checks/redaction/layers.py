"""A text at each level of backslash escaping, with offsets back into the original."""

import json
import re
from bisect import bisect_left
from functools import cached_property, lru_cache
from itertools import accumulate

MAX_ESCAPE_DEPTH = 16

ESCAPE = re.compile(
    r"""(\\(?:["'\\/bfnrt]|u[dD][89abAB]HH\\u[dD][c-fC-F]HH|uHHHH|xHH|U00(?:0H|10)HHHH))""".replace(
        "H", "[0-9a-fA-F]"
    )
)
"""An escape sequence of JSON or of Python's `repr`. Each decodes to one character."""

type Span = tuple[int, int, str]
"""The start and end offsets of text to hide, and the quote to write on both sides of its replacement."""


@lru_cache(maxsize=4096)
def _decode_escape(escape: str) -> str:
    if escape[1] == "'":
        return "'"
    character = chr(int(escape[2:], 16)) if escape[1] in "xU" else json.loads(f'"{escape}"')
    return "\ufffd" if "\ud800" <= character <= "\udfff" else character


class Layer:
    """The original text, or its parent layer with one level of escapes decoded."""

    def __init__(self, text: str, parent: Layer | None = None) -> None:
        self.text, self._parent = text, parent

    def decode(self) -> Layer:
        """The next layer, or this one if `text` has no escape."""
        if "\\" not in self.text:
            return self
        parts = ESCAPE.split(self.text)
        if len(parts) == 1:
            return self
        self._part_lengths = list(map(len, parts))
        parts[1::2] = map(_decode_escape, parts[1::2])
        return Layer("".join(parts), self)

    @cached_property
    def _escape_index(self) -> tuple[list[int], list[int]]:
        """Each escape's offset in the next layer, and the characters that the first n escapes lose there."""
        offsets = list(accumulate((length + 1 for length in self._part_lengths[:-1:2]), initial=-1))
        return offsets[1:], list(accumulate((length - 1 for length in self._part_lengths[1::2]), initial=0))

    def map_offset(self, offset: int) -> int:
        """The offset in the original text that corresponds to `offset` in this layer."""
        if self._parent is None:
            return offset
        escape_offsets, removed_counts = self._parent._escape_index
        return self._parent.map_offset(offset + removed_counts[bisect_left(escape_offsets, offset)])


def decode_layers(text: str) -> list[Layer]:
    """The original text first. The depth limit keeps the work linear."""
    layers = [Layer(text)]
    while (decoded := layers[-1].decode()) is not layers[-1]:
        if len(layers) > MAX_ESCAPE_DEPTH:
            raise ValueError(f"the text has more than {MAX_ESCAPE_DEPTH} levels of escapes")
        layers.append(decoded)
    return layers
