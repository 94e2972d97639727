"""Growth: CPU time in ms at a usual size and at ten times that. A ratio of 10 keeps pace with the input."""

import gc
import time
from contextlib import chdir
from statistics import median
from tempfile import TemporaryDirectory

from growth import calls, commands, frameworks, providers
from growth.cases import Case

ROUNDS = 15
FEWEST_ROUNDS = 3
PATIENCE = 0.4  # seconds, after which a case takes no more than its fewest rounds


def measure(case: Case) -> list[float]:
    """The median at each size. The sizes take turns, so that a busy moment hits both alike."""
    with TemporaryDirectory() as folder, chdir(folder):
        works = [case.prepare(case.usual), case.prepare(10 * case.usual)]
        times: list[list[float]] = [[], []]
        gc.collect()
        gc.freeze()  # or the collector would charge this case for the frameworks that are loaded
        give_up = time.process_time() + PATIENCE
        for done in range(ROUNDS):
            if done >= FEWEST_ROUNDS and time.process_time() > give_up:
                break
            for work, samples in zip(works, times, strict=True):
                start = time.process_time()
                is_right = work()
                samples.append((time.process_time() - start) * 1e3)
                if not is_right:
                    raise SystemExit(f"wrong result: {case.name}")
        gc.unfreeze()
    return [median(samples) for samples in times]


def main() -> None:
    cases = [case for group in (calls, providers, frameworks, commands) for case in group.cases()]
    width = max(len(case.name) for case in cases)
    print(f"| {'Work':{width}} |    Usual | Ten times | Ratio |")
    print(f"| {'-' * width} | -------: | --------: | ----: |")
    for case in cases:
        usual, large = measure(case)
        print(f"| {case.name:{width}} | {usual:8.2f} | {large:9.2f} | {large / usual:5.1f} |", flush=True)
