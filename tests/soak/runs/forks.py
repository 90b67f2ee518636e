"""forks, snapshots, pauses and stops that are cut short or meet kill -9 at random moments"""

import contextlib
import random
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from harness import Box, Daemon, wait_until
from soak.figures import Figure, none_of
from soak.rig import SETTLE_SECONDS, Rig

ROUNDS = 200
COPIES = 2
METHODS = {"fork": 3, "snapshot": 2, "pause": 1, "stop": 1}
ENDINGS = ["none", "cancel", "timeout", "hang up", "kill"]
THAW_SECONDS = 20
PLANT = "for n in $(seq 200); do head -c 100000 /dev/urandom > $n; done; rm /bin/vi"
DIGEST = "cat [0-9]* | md5sum; ls /bin | wc -l"
TICKER = "while :; do touch /tmp/tick; sleep 0.05; done"


class Trial:
    def __init__(self, daemon: Daemon, chance: random.Random, persistent: bool) -> None:
        self._daemon = daemon
        self._chance = chance
        # A snapshot of a persistent workdir has an archive beside its commit.
        self.source = Box(daemon.connect()).create(persistent=persistent)
        self.source.run(PLANT)
        self.source.call("spawn", command=TICKER)
        self._digest = self.source.run(DIGEST)
        # How long each method last took, so that endings fall inside it on any machine.
        self._seconds = dict.fromkeys(METHODS, 1.0)
        self.outcomes: Counter[str] = Counter()
        self.partial: list[str] = []
        self.different: list[str] = []
        self.frozen: list[str] = []

    def round(self, number: int) -> None:
        method = self._chance.choices(list(METHODS), list(METHODS.values()))[0]
        ending = self._chance.choice(ENDINGS)
        name = f"{number}: {method}, {ending}"
        if method in ("pause", "stop"):
            self._park(method, ending, name)
            return
        ids = [f"{name}, {n}" for n in range(COPIES)]
        params = {"task_ids": ids} if method == "fork" else {"name": name}
        succeeded = self._perform(method, ending, params)

        self._check_source(name)
        if method == "fork":
            listed = self.source.client.call("list")["sandboxes"]
            made = [one["task_id"] for one in listed if one["task_id"] in ids]
        else:
            made = self._start_from_snapshot(name, ids)
        allowed = {None: [[], ids], True: [ids], False: [[]]}[succeeded]
        if sorted(made) not in allowed:
            self.partial.append(f"{name}: left {made}")
        for copy in (Box(self.source.client, task) for task in made):
            if copy.run(DIGEST) != self._digest:
                self.different.append(copy.task_id)
            copy.call("cleanup", purge=True)
        self.outcomes[f"{method}s {'finished' if made else 'cut short'}"] += 1

    def _park(self, method: str, ending: str, name: str) -> None:
        succeeded = self._perform(method, ending, {})
        if succeeded and self.source.call("inspect")["state"] == "ready":
            self.partial.append(f"{name}: left it ready")
        if method == "stop":
            # One that was cut short may or may not have ended the ticker.
            self.source.call("stop")
            self.source.call("spawn", command=TICKER)
        self._check_source(name)
        if self.source.run(DIGEST) != self._digest:
            self.different.append(name)
        self.outcomes[f"{method}s {'finished' if succeeded else 'cut short'}"] += 1

    def _perform(self, method: str, ending: str, params: dict[str, object]) -> bool | None:
        """Whether it succeeded, or None if no answer came."""
        delay = self._chance.uniform(0.001, 1.2 * self._seconds[method])
        timeout = delay if ending == "timeout" else None
        with self._daemon.connect() as client:
            start = time.monotonic()
            call = client.start(method, task_id=self.source.task_id, timeout=timeout, **params)
            if ending not in ("none", "timeout"):
                time.sleep(delay)
            if ending == "kill":
                self._daemon.kill()
                self._daemon.start()
                self.source.client.close()
                self.source.client = self._daemon.connect()
            if ending in ("kill", "hang up"):
                return None
            if ending == "cancel":
                call.cancel()
            succeeded = "result" in call.outcome()
        if ending == "none":
            self._seconds[method] = time.monotonic() - start
            call.result()
        return succeeded

    def _check_source(self, name: str) -> None:
        self.source.run("rm -f /tmp/tick")
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: self.source.exists("/tmp/tick"), "it ticks", THAW_SECONDS)
            return
        self.frozen.append(name)

    def _start_from_snapshot(self, name: str, ids: list[str]) -> list[str]:
        client = self.source.client
        if name not in [one["name"] for one in client.call("list_snapshots")["snapshots"]]:
            return []
        for task in ids:
            client.call("create", task_id=task, snapshot=name)
        client.call("delete_snapshot", name=name)
        return ids


def files_left(folder: Path) -> list[str]:
    """The marker of a commit whose reply was lost stays for an hour, in case its image comes."""

    def found() -> list[str]:
        return [file.name for file in folder.iterdir() if file.suffix != ".unwanted"]

    with contextlib.suppress(TimeoutError):
        wait_until(lambda: not found(), "they are gone", SETTLE_SECONDS)
    return found()


def run(rig: Rig) -> Iterator[Figure]:
    daemon = rig.start(Daemon(rig.config(warm=1), check=False))
    trials = []
    for persistent in (False, True):
        trials.append(Trial(daemon, rig.random(f"forks {persistent}"), persistent))
        for number in range(rig.scaled(ROUNDS // 2)):
            trials[-1].round(number)
        trials[-1].source.call("cleanup", purge=True)

    outcomes = sum((trial.outcomes for trial in trials), Counter[str]())
    for method in METHODS:
        for name in (f"{method}s finished", f"{method}s cut short"):
            yield Figure(name, outcomes[name], at_least=1 if method == "fork" else None)
    partial, different, frozen = (
        [case for trial in trials for case in getattr(trial, kind)]
        for kind in ("partial", "different", "frozen")
    )
    yield none_of("calls that did a part of their work", partial)
    yield none_of("sandboxes that differ from their source", different)
    yield none_of("sources left frozen", frozen)
    yield rig.leaked(daemon.label, trials[-1].source.client)
    yield none_of("files of snapshots left", files_left(daemon.state_dir / "snapshots"))
