"""Timing several contenders so that all meet the same noise."""

import gc
import time
from collections.abc import Callable

from bench.figures import Series

# One contender's turn. It returns the milliseconds of each run.
Turn = Callable[[], list[float]]


class Stopwatch:
    milliseconds: float

    def __enter__(self) -> "Stopwatch":
        self._start = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.milliseconds = (time.perf_counter() - self._start) * 1000


def repeat(count: int, sample: Callable[[], float]) -> Turn:
    return lambda: [sample() for _ in range(count)]


def interleave(rounds: int, turns: dict[str, Turn]) -> list[Series]:
    """After a warm-up, gives each a turn in every round, in an order that flips each time."""
    series = [Series(name, "ms", []) for name in turns]
    for turn in turns.values():
        turn()
    gc.disable()
    try:
        for number in range(rounds):
            for one in reversed(series) if number % 2 else series:
                one.samples.extend(turns[one.name]())
    finally:
        gc.enable()
    return series
