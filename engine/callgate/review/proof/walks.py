"""A walk through several patterns at once, which proves that no text suits them all, or finds some."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Final

from callgate.review.proof.automata import MATCHED, WORD_CHARACTERS, Automaton, Position, alphabet, members

MAX_POSITIONS: Final = 5000  # in one walk
_MAX_CACHED: Final = 64

type Demand = tuple[Automaton, bool]
"""A pattern, and whether it must match or must not."""


class Walk:
    """Every position that the automata can be in together, and the characters that lead on from each."""

    def __init__(self, wanted: Sequence[Demand], spend: Callable[[int], None]) -> None:
        self.is_whole = True
        self.edges: list[list[tuple[str, int]]] = []
        machines = [machine for machine, _ in wanted]
        characters = alphabet(frozenset().union(*(machine.code_points for machine in machines)))
        classes = sorted({name for machine in machines for name, _ in machine.moves.values()})
        spend(len(classes) * len(characters) // 100)
        taken = {name: members(name, characters) for name in classes}
        alike: dict[tuple[bool, ...], str] = {}
        for char in characters:
            signature = tuple([char in chars for chars in (WORD_CHARACTERS, "\n", *taken.values())])
            alike[signature] = alike.get(signature, "") + char
        known: dict[tuple[int, Position, str], Position] = {}

        def step(index: int, position: Position, char: str) -> Position:
            if (index, position, char) not in known:
                moves = machines[index].moves
                states = position.get_states(char)
                moved = (moves[state][1] for state in states if char in taken[moves[state][0]])
                after = MATCHED if 1 in states else machines[index].position(moved, char)
                known[index, position, char] = after
                spend(1 + (len(states) + len(after.before_other)) // 2)
            return known[index, position, char]

        positions = [tuple(machine.position((), "") for machine in machines)]
        numbers = {positions[0]: 0}
        for position in positions:
            self.edges.append([])
            pairs = zip(position, wanted, strict=True)
            if any(machine.is_lost(own) if must else own == MATCHED for own, (machine, must) in pairs):
                continue
            spend(len(alike) * (1 + len(machines) // 2))
            for chars in alike.values():
                after = tuple([step(index, own, chars[0]) for index, own in enumerate(position)])
                if after not in numbers and len(positions) >= MAX_POSITIONS:
                    self.is_whole = False
                    continue
                if numbers.setdefault(after, len(positions)) == len(positions):
                    positions.append(after)
                self.edges[-1].append((chars, numbers[after]))
        verdicts = [must for _, must in wanted]
        self._layers = [frozenset(n for p, n in numbers.items() if [own.matches for own in p] == verdicts)]
        self._cycle = 0
        self._find_layers(spend)

    def _find_layers(self, spend: Callable[[int], None]) -> None:
        """Layer N holds the positions that are just N characters from an end. Sooner or later they repeat."""
        sources: list[set[int]] = [set() for _ in self.edges]
        for source, edges in enumerate(self.edges):
            for _, target in edges:
                sources[target].add(source)
        seen: dict[frozenset[int], int] = {}
        while (layer := self._layers[-1]) not in seen:
            spend(1 + len(layer) // 8)
            seen[layer] = len(seen)
            self._layers.append(frozenset().union(*(sources[target] for target in layer)))
        self._cycle = seen[self._layers.pop()]

    def _layer(self, length: int) -> frozenset[int]:
        if length >= len(self._layers):
            length = self._cycle + (length - self._cycle) % (len(self._layers) - self._cycle)
        return self._layers[length]

    def lengths(self, least: int, most: float) -> list[int]:
        """The first lengths within these bounds that a text can have; none only if there are none."""
        last = int(min(most, least + len(self._layers) + 8))
        return [length for length in range(least, last + 1) if 0 in self._layer(length)]

    def text(self, length: int, variant: int) -> str:
        random, position, chars = Random(variant), 0, []
        for left in reversed(range(length)):
            layer = self._layer(left)
            edges = [edge for edge in self.edges[position] if edge[1] in layer]
            if variant:
                options, position = random.choice([e for e in edges if e[0][0].isalnum()] or edges)
                chars.append(random.choice(options[:26]))
            else:
                options, position = edges[0]
                chars.append(options[0])
        return "".join(chars)


_cache: dict[tuple[Demand, ...], tuple[Walk, int]] = {}


def build_walk(demands: tuple[Demand, ...], spend: Callable[[int], None]) -> Walk:
    """A cached walk is charged like a new one, so that no answer depends on earlier questions."""
    if cached := _cache.get(demands):
        spend(cached[1])
        return cached[0]
    step_count = 0

    def record_steps(steps: int) -> None:
        nonlocal step_count
        step_count += steps
        spend(steps)

    walk = Walk(demands, record_steps)
    if len(_cache) >= _MAX_CACHED:
        _cache.clear()
    _cache[demands] = walk, step_count
    return walk
