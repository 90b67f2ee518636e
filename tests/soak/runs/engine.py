"""engine replies dropped, delayed, cut short or failed, before and after the engine acted"""

import contextlib
import itertools
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from harness import Box, Client, Daemon, EngineProxy, Reply, Request, RpcError
from soak.figures import Figure, none_of
from soak.rig import Rig, repeating

FAULTS = 2000
FAULT_SHARE = 0.4
WORKERS = 8
# Delays reach past the shorter timeouts, so that deadlines do fall while a reply is held.
TIMEOUTS = (0.3, 1, 3, 10)
DELAYS = (0.05, 0.2, 0.5, 1.5, 4)
SLACK_SECONDS = 1
# A command that is ended at its deadline has its grace, and its guest 5 s to confirm the kill.
EXEC_SLACK_SECONDS = SLACK_SECONDS + 1 + 5
STALLED_SECONDS = 120
TICK = 0.05

BEFORE = ("dropped before", "delayed before", "failed before")
AFTER = ("dropped after", "delayed after", "failed after", "cut short")


@dataclass
class CutReply(Reply):
    share: float = 0

    def encode(self) -> bytes:
        whole = super().encode()
        return whole[: int(len(whole) * self.share)]


class Saboteur:
    """A hook for the proxy that spoils a share of the replies, until it has spoilt `count`."""

    def __init__(self, proxy: EngineProxy, chance: random.Random, count: int) -> None:
        self._proxy = proxy
        self._chance = chance
        self._count = count
        self._lock = threading.Lock()
        self.faults: Counter[str] = Counter()
        self.last_fault_at = time.monotonic()
        self.done = False

    def __call__(self, request: Request) -> Reply | None:
        # These have no whole reply to hold back or to cut.
        endless = "Upgrade" in request.headers or request.path == "/events"
        with self._lock:
            if self.done or self._chance.random() >= FAULT_SHARE:
                return None
            fault = self._chance.choice(BEFORE if endless else BEFORE + AFTER)
            delay, share = self._chance.choice(DELAYS), self._chance.random()
            self.faults[fault] += 1
            self.last_fault_at = time.monotonic()
            self.done = self.faults.total() == self._count

        reply = self._proxy.forward(request) if fault in AFTER else None
        if fault.startswith("dropped"):
            raise ConnectionAbortedError
        if fault.startswith("failed"):
            return Reply(500, {"message": "a fault from the proxy"})
        if fault.startswith("delayed"):
            time.sleep(delay)
            return reply
        return CutReply(reply.status, reply.body, reply.headers, share)


class Worker:
    """Takes tasks through their lives, and times each answer against its deadline."""

    def __init__(self, client: Client, name: str, chance: random.Random) -> None:
        self._client = client
        self._chance = chance
        self._names = (f"{name}-{number}" for number in itertools.count())
        self.outcomes: Counter[str] = Counter()
        self.latest = 0.0
        self.late: list[str] = []
        self.wrong: list[str] = []

    def step(self) -> None:
        task = next(self._names)
        if self._call("create", task_id=task) or self._call("create", task_id=task):
            result = self._call("exec", task_id=task, argv=["echo", task])
            if result and result["reason"] != "timeout" and result["stdout"] != f"{task}\n":
                self.wrong.append(f"echo {task} gave {result}")
        self._call("inspect", task_id=task)
        self._call("status")
        self._call("cleanup", task_id=task, wait=self._chance.random() < 0.8)

    def _call(self, method: str, **params: Any) -> Any:
        timeout = self._chance.choice(TIMEOUTS)
        deadline = time.monotonic() + timeout
        answer = self._client.start(method, timeout=timeout, **params).outcome()
        overdue = time.monotonic() - deadline
        outcome = answer["error"]["data"]["kind"] if "error" in answer else "a result"
        self.outcomes[outcome] += 1
        self.latest = max(self.latest, overdue)
        started = method == "exec" and outcome in ("a result", "sandbox_lost")
        if overdue > (EXEC_SLACK_SECONDS if started else SLACK_SECONDS):
            self.late.append(f"{method} {params}: {outcome}, {overdue:.2f} s late")
        if outcome == "internal":
            self.wrong.append(f"{method} {params}: {answer['error']['message']}")
        return answer.get("result")


def recovers(client: Client) -> bool:
    with contextlib.suppress(RpcError):
        return Box(client).create().run("echo well") == "well\n"
    return False


def run(rig: Rig) -> Iterator[Figure]:
    proxy = rig.enter_context(EngineProxy(rig.engine))
    daemon = rig.start(Daemon(rig.config(warm=1), docker_host=proxy.host, check=False))
    workers = [Worker(daemon.connect(), f"w{n}", rig.random(f"worker {n}")) for n in range(WORKERS)]
    saboteur = Saboteur(proxy, rig.random("faults"), rig.scaled(FAULTS))
    pause = 0.0

    proxy.on(".*", saboteur)
    rig.callback(proxy.restore)
    with repeating([worker.step for worker in workers]) as failed:
        while not saboteur.done and not failed.is_set():
            start = time.monotonic()
            time.sleep(TICK)
            pause = max(pause, time.monotonic() - start - TICK)
            if start - saboteur.last_fault_at > STALLED_SECONDS:
                raise TimeoutError("the daemon has stopped asking the engine")
    proxy.restore()

    yield Figure("faults", saboteur.faults.total())
    for fault in BEFORE + AFTER:
        yield Figure(f"  {fault}", saboteur.faults[fault])
    outcomes = sum((worker.outcomes for worker in workers), Counter())
    yield Figure("calls", outcomes.total())
    for outcome, count in outcomes.most_common():
        yield Figure(f"  {outcome}", count)
    yield Figure("latest answer, past its deadline", max(one.latest for one in workers), "s")
    yield Figure("longest pause of the soak itself", pause, "s")
    yield none_of("answers later than the slack", [case for one in workers for case in one.late])
    yield none_of("wrong answers", [case for one in workers for case in one.wrong])

    # Every task has had its cleanup, though a fault may have failed it.
    client = daemon.connect()
    for sandbox in client.call("list")["sandboxes"]:
        client.call("cleanup", task_id=sandbox["task_id"])
    yield rig.leaked(daemon.label, client)
    yield Figure("new sandboxes that work afterwards", int(recovers(client)), at_least=1)
