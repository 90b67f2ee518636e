"""Samples, and the targets that they are held to."""

import math
import statistics
from dataclasses import dataclass


@dataclass(frozen=True)
class Series:
    name: str
    unit: str
    samples: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def p99(self) -> float:
        """By nearest rank, so with under 100 samples it is the largest."""
        return sorted(self.samples)[math.ceil(len(self.samples) * 99 / 100) - 1]


@dataclass(frozen=True)
class Target:
    what: str
    value: float
    unit: str
    goal: str
    met: bool | None


@dataclass(frozen=True)
class Result:
    series: list[Series]
    targets: list[Target]


def within(ours: Series, other: Series, times: float) -> Target:
    ratio = ours.median / other.median
    return Target(f"{ours.name} / {other.name}", ratio, "x", f"at most {times:g}", ratio <= times)


def faster(ours: Series, other: Series, times: float) -> Target:
    ratio = other.median / ours.median
    return Target(f"{other.name} / {ours.name}", ratio, "x", f"at least {times:g}", ratio >= times)


def beside(ours: Series, other: Series) -> Target:
    """A ratio that has no goal."""
    return Target(f"{other.name} / {ours.name}", other.median / ours.median, "x", "", None)


def under(series: Series, bound: float) -> Target:
    largest = max(series.samples)
    return Target(
        f"largest {series.name}", largest, series.unit, f"under {bound:g}", largest < bound
    )
