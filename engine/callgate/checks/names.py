"""The tool that a model probably meant. Looked up, not searched for, so the cost is flat as tools grow."""

import re
from collections.abc import Iterable, Iterator

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_a-zA-Z]+")
_NAMESPACE = re.compile(r".*(?:[./:]|__)(?=.)")
_LONGEST_NAME = 128
_MOST_PER_SPELLING = 8


def _spellings(name: str) -> Iterator[str]:
    """Closest first. Names share one if they differ in case, word order, namespace, a letter or a verb."""
    words = [word.lower() for word in _WORD.findall(name)]
    joined = "".join(words)
    yield joined
    yield "".join(sorted(words))
    if namespace := _NAMESPACE.match(name):
        yield "".join(_WORD.findall(name, namespace.end())).lower()
    if len(joined) > 3:
        for index in range(len(joined)):
            yield joined[:index] + joined[index + 1 :]
    if len(words) > 1:
        yield "".join(words[1:])


class NameIndex:
    def __init__(self, names: Iterable[str]) -> None:
        self._names: dict[str, list[str]] = {}
        for name in names:
            for rank, spelling in enumerate(_spellings(name)):
                alike = self._names.setdefault(spelling, [])
                if rank == 0:
                    alike.insert(0, name)
                elif len(alike) < _MOST_PER_SPELLING:
                    alike.append(name)

    def near(self, name: str) -> Iterator[str]:
        if len(name) <= _LONGEST_NAME:
            for spelling in _spellings(name):
                yield from self._names.get(spelling, ())
