"""What a run reports."""

from collections.abc import Sequence
from dataclasses import dataclass

MIB = 1 << 20
CASES_SHOWN = 10


@dataclass
class Figure:
    """Without a bound it only describes the run. `cases` say what lies behind a miss."""

    what: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    cases: Sequence[str] = ()

    @property
    def met(self) -> bool | None:
        if self.at_most is not None:
            return self.value <= self.at_most
        if self.at_least is not None:
            return self.value >= self.at_least
        return None

    def __str__(self) -> str:
        value = f"{self.value:,}" if isinstance(self.value, int) else f"{self.value:,.2f}"
        line = f"  {self.what:44}{value:>10} {self.unit:4}"
        if self.met is None:
            return line.rstrip()
        goal = f"<= {self.at_most:,}" if self.at_least is None else f">= {self.at_least:,}"
        line += f"{goal:>12}{'met' if self.met else 'MISSED':>8}"
        return "\n      ".join([line, *self.cases[:CASES_SHOWN]])


def none_of(what: str, cases: Sequence[str]) -> Figure:
    return Figure(what, len(cases), at_most=0, cases=list(cases))
