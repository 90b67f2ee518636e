"""forks and snapshots that are cancelled, abandoned, or meet kill -9 at random moments"""

import contextlib
import random
import time
from collections import Counter
from collections.abc import Iterator

from harness import Box, Daemon, wait_until
from soak.figures import Figure, none_of
from soak.rig import Rig

ROUNDS = 200
COPIES = 2
ENDINGS = ["none", "cancel", "timeout", "hang up", "kill"]
THAW_SECONDS = 20
PLANT = "for n in $(seq 200); do head -c 100000 /dev/urandom > $n; done; rm /bin/vi"
DIGEST = "cat [0-9]* | md5sum; ls /bin | wc -l"
TICKER = "while :; do touch /tmp/tick; sleep 0.05; done"


class Trial:
    def __init__(self, daemon: Daemon, chance: random.Random) -> None:
        self._daemon = daemon
        self._chance = chance
        self.source = Box(daemon.connect()).create()
        self.source.run(PLANT)
        self.source.call("spawn", command=TICKER)
        self._digest = self.source.run(DIGEST)
        # How long each method last took, so that endings fall inside it on any machine.
        self._seconds = {"fork": 1.0, "snapshot": 1.0}
        self.outcomes: Counter[str] = Counter()
        self.partial: list[str] = []
        self.different: list[str] = []
        self.frozen: list[str] = []

    def round(self, number: int) -> None:
        method = self._chance.choices(["fork", "snapshot"], [3, 1])[0]
        ending = self._chance.choice(ENDINGS)
        name = f"{number}: {method}, {ending}"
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
            copy.call("cleanup")
        self.outcomes[f"{method}s {'finished' if made else 'cut short'}"] += 1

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


def run(rig: Rig) -> Iterator[Figure]:
    daemon = rig.start(Daemon(rig.config(warm=1), check=False))
    trial = Trial(daemon, rig.random("forks"))
    for number in range(rig.scaled(ROUNDS)):
        trial.round(number)

    for outcome in ("finished", "cut short"):
        yield Figure(f"forks {outcome}", trial.outcomes[f"forks {outcome}"], at_least=1)
        yield Figure(f"snapshots {outcome}", trial.outcomes[f"snapshots {outcome}"])
    yield none_of("calls that left some copies, or the wrong ones", trial.partial)
    yield none_of("copies that differ from their source", trial.different)
    yield none_of("sources left frozen", trial.frozen)
    yield rig.leaked(daemon.label, trial.source.client)
