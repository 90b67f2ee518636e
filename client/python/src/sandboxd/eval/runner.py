"""Grades instances side by side, and keeps each outcome so that a later run can go on."""

import asyncio
import hashlib
import json
import os
import traceback
import urllib.parse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

from sandboxd import AsyncSandbox, SandboxError
from sandboxd.eval import by_pytest
from sandboxd.eval.dataset import Row
from sandboxd.eval.trial import Trial, UngradedError

# `resolved` or `error`; the `settings` in force; and details of the tests.
Outcome: TypeAlias = dict[str, Any]

_AS_OFFICIAL = {"network": "bridge", "memory": 0, "cpus": 0, "pids": 0, "disk": 0, "user": "root"}
_LONGEST_NAME = 200


def write_json(path: Path, value: Any) -> None:
    temporary = path.with_name(f".{path.name}.new")
    temporary.write_text(json.dumps(value, indent=2) + "\n")
    os.replace(temporary, path)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


@dataclass
class Runner:
    logs: Path
    timeout: float
    socket: str | None
    settings: dict[str, Any]
    strict: bool = False

    def folder(self, row: Row) -> Path:
        name = urllib.parse.quote(row["instance_id"], safe="", errors="replace")
        is_usable = len(name) <= _LONGEST_NAME and not name.startswith(".")
        return self.logs / (name if is_usable else _digest(name))

    def earlier(self, row: Row, patch: str) -> Outcome | None:
        """The verdict of an earlier run on the same inputs. An error is tried again."""
        try:
            outcome: Outcome = json.loads((self.folder(row) / "outcome.json").read_text())
        except (FileNotFoundError, ValueError):
            return None
        is_same = outcome.get("inputs") == self._inputs(row, patch)
        return outcome if is_same and "error" not in outcome else None

    async def run_all(
        self, work: list[tuple[Row, str]], workers: int, done: Callable[[Row, Outcome], None]
    ) -> None:
        pending = iter(work)

        async def worker() -> None:
            for row, patch in pending:
                done(row, await self._run(row, patch))

        await asyncio.gather(*(worker() for _ in range(min(workers, len(work)))))

    def _inputs(self, row: Row, patch: str) -> str:
        return _digest([row, patch, self.timeout, self.settings, *["strict"] * self.strict])

    def _settings_for(self, row: Row) -> dict[str, Any]:
        defaults: dict[str, Any] = {"queue": True}
        if row.get("eval_script"):
            defaults["workdir"] = "/testbed"
            # A profile is the user's own word on all of these.
            defaults |= {} if "profile" in self.settings else _AS_OFFICIAL
            defaults |= {"network": "none"} if "allow_hosts" in self.settings else {}
        return defaults | self.settings | ({"image": row["image"]} if row["image"] else {})

    async def _run(self, row: Row, patch: str) -> Outcome:
        folder = self.folder(row)
        folder.mkdir(parents=True, exist_ok=True)
        outcome: Outcome = {"inputs": self._inputs(row, patch)}
        with (folder / "log.txt").open("w", encoding="utf-8", errors="replace") as log:
            try:
                await self._grade(row, patch, log, outcome)
            except (UngradedError, SandboxError) as error:
                outcome["error"] = str(error)
            except Exception as error:
                # A row that a log parser cannot take must not end the other instances.
                outcome["error"] = repr(error)
                traceback.print_exc(file=log)
            if "error" in outcome:
                outcome.pop("resolved", None)
                log.write(f"error: {outcome['error']}\n")
        write_json(folder / "outcome.json", outcome)
        return outcome

    async def _grade(self, row: Row, patch: str, log: IO[str], outcome: Outcome) -> None:
        grade = by_pytest.grade
        if row.get("eval_script"):
            from sandboxd.eval import by_script

            grade = by_script.grade
        path = self.folder(row) / "test_output.txt"
        async with AsyncSandbox(socket=self.socket, **self._settings_for(row)) as box:
            in_force = {key: value for key, value in box.info.settings.items() if key != "image"}
            outcome["settings"] = {**in_force, "unenforced": box.info.unenforced}
            log.writelines(f"warning: {warning}\n" for warning in box.info.warnings)
            with path.open("w", encoding="utf-8") as output:
                trial = Trial(box, row, patch, self.timeout, log, output, path, self.strict)
                outcome |= await grade(trial)
