"""Runs sandboxd under crashes, faults and load, and holds the figures to their targets."""

import argparse
import dataclasses
import importlib
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

from bench.report import machine, machine_text
from soak.figures import Figure
from soak.rig import CHANNELS, Rig

RUNS = ["kills", "gateway", "forks", "engine", "calls", "neighbours", "fuzzers"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("run", nargs="*", help=f"any of {', '.join(RUNS)} (default: all)")
    parser.add_argument("--seed", type=int, default=1, help="of each random choice (default: 1)")
    parser.add_argument("--scale", type=float, default=1, help="0.1 does a tenth of each run")
    parser.add_argument(
        "--channel", choices=CHANNELS, default="direct", help="to the guests (default: direct)"
    )
    parser.add_argument("--json", type=Path, required=True, help="where to write the figures")
    options = parser.parse_args()
    if unknown := [name for name in options.run if name not in RUNS]:
        parser.error(f"there is no run {unknown[0]}; choose from {', '.join(RUNS)}")
    if not 0 < options.scale <= 1000:
        parser.error("--scale must be above 0 and at most 1000")
    return options


def perform(name: str, options: argparse.Namespace) -> Iterator[Figure]:
    """A run that breaks off is a miss, and does not keep the others from running."""
    module = importlib.import_module(f"soak.runs.{name}")
    print(f"\n{name}: {module.__doc__}", flush=True)
    start = time.monotonic()
    try:
        with Rig(options.seed, options.scale, options.channel) as rig:
            yield from module.run(rig)
    except Exception:
        traceback.print_exc()
        yield Figure("runs that broke off", 1, at_most=0)
    yield Figure("duration", time.monotonic() - start, "s")
    yield Figure("load average at the end", os.getloadavg()[0])


def main() -> int:
    options = parse_options()
    facts = machine()
    choices = {"seed": options.seed, "scale": options.scale, "channel": options.channel}
    summary = ", ".join(f"{name} {value}" for name, value in choices.items())
    print(f"{machine_text(facts)}; {summary}", flush=True)

    runs = {}
    document = {"machine": facts, **choices, "runs": runs}
    verdicts = []
    for name in options.run or RUNS:
        runs[name] = []
        for figure in perform(name, options):
            print(figure, flush=True)
            runs[name].append({**dataclasses.asdict(figure), "met": figure.met})
            if figure.met is not None:
                verdicts.append(figure.met)
        options.json.write_text(json.dumps(document, indent=2) + "\n")

    print(f"\n{sum(verdicts)} of {len(verdicts)} targets met. The figures are in {options.json}.")
    return int(not all(verdicts))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
