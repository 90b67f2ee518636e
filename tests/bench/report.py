"""The figures as text, and as JSON."""

import dataclasses
import os
import platform
import re
from pathlib import Path
from typing import Any

from bench.figures import Result, Series
from harness import Engine


def machine() -> dict[str, Any]:
    info = Engine().get("/info")
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": info["NCPU"],
        "load": os.getloadavg()[0],
        "kernel": info["KernelVersion"],
        "engine": info["ServerVersion"],
        "storage": info["Driver"],
    }


def machine_text(facts: dict[str, Any]) -> str:
    return (
        "{cores} cores of {cpu}, load {load:.2f}; Linux {kernel}; engine {engine} on {storage}"
    ).format(**facts)


def result_text(result: Result) -> str:
    lines = [f"  {'':48}{'median':>14}{'p99':>14}{'samples':>10}"]
    for one in result.series:
        median, p99 = (f"{value:.3f} {one.unit}" for value in (one.median, one.p99))
        lines.append(f"  {one.name:48}{median:>14}{p99:>14}{len(one.samples):10}")
    for target in result.targets:
        value = f"{target.value:.2f} {target.unit}"
        verdict = {True: "met", False: "MISSED", None: ""}[target.met]
        lines.append(f"  {target.what:48}{value:>14}{target.goal:>14}{verdict:>10}")
    return "\n".join(lines)


def document(facts: dict[str, Any], rounds: int, results: dict[str, Result]) -> dict[str, Any]:
    families = {
        name: {
            "series": [_summary(one) for one in result.series],
            "targets": [dataclasses.asdict(target) for target in result.targets],
        }
        for name, result in results.items()
    }
    return {"machine": facts, "rounds": rounds, "families": families}


def _summary(series: Series) -> dict[str, Any]:
    return {"median": series.median, "p99": series.p99, **dataclasses.asdict(series)}
