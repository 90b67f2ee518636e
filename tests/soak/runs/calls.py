"""mixed calls to one daemon, whose memory and descriptors must stay flat"""

import os
import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

from harness import Box, Call, Client, Daemon
from soak.figures import MIB, Figure, none_of
from soak.rig import Rig

CALLS = 500_000
CALLS_PER_ROUND = 1000
PIPELINE = 50
ROUNDS_PER_SANDBOX = 3
# Under 3 bytes a call at full scale, while the smallest block that malloc can leak takes 32.
MEMORY_TOLERANCE_MIB = 1
# Connections to the engine are kept for reuse, and their number varies.
DESCRIPTOR_TOLERANCE = 4

TASK = {"task_id": "resident"}
TEXT = "0123456789abcde\n" * 256

# The weight, method and parameters of a call, and its error's kind or a part of its result.
MIX: list[tuple[int, str, dict[str, Any], str | dict[str, Any]]] = [
    (200, "status", {}, {}),
    (150, "list", {"labels": {"no": "match"}}, {"sandboxes": []}),
    (50, "list", {}, {}),
    (100, "cancel", {"request": "ended"}, {"cancelled": False}),
    (50, "cleanup", {"task_id": "absent"}, {"removed": False}),
    (30, "create", TASK, {"created": False}),
    (20, "update", {**TASK, "labels": {"run": "calls"}}, TASK),
    (10, "inspect", TASK, TASK),
    (5, "metrics", {}, {}),
    (100, "no_such_method", {}, "method_not_found"),
    (100, "exec", {"task_id": "absent", "command": "true"}, "task_not_found"),
    (80, "create", {**TASK, "netwrok": "none"}, "invalid_params"),
    (30, "create", {**TASK, "memory": "1g"}, "conflict"),
    (15, "exec", {**TASK, "argv": ["echo", "hi"]}, {"stdout": "hi\n"}),
    (5, "exec", {**TASK, "command": "cat; exit 3", "stdin": TEXT}, {"stdout": TEXT}),
    (5, "exec", {**TASK, "argv": ["cat", "text"], "stream": True}, {"stdout_bytes": len(TEXT)}),
    (15, "write_file", {**TASK, "path": "text", "content": TEXT}, {"size": len(TEXT)}),
    (15, "read_file", {**TASK, "path": "text"}, {"content": TEXT}),
    (5, "read_file", {**TASK, "path": "text", "stream": True}, {"size": len(TEXT)}),
    (5, "read_file", {**TASK, "path": "absent"}, "file_error"),
]
WEIGHTS = [row[0] for row in MIX]


class Load:
    def __init__(self, daemon: Daemon, chance: random.Random) -> None:
        self._daemon = daemon
        self._chance = chance
        self.sent: Counter[str] = Counter()
        self.wrong: list[str] = []

    def round(self, number: int) -> None:
        """Makes CALLS_PER_ROUND calls, most of them on one new connection."""
        goal = self.sent.total() + CALLS_PER_ROUND
        self._vanish()
        with Client(self._daemon.socket, check=False) as client:
            self._cancel(client)
            self._upload(client)
            self._garble(client)
            if number % ROUNDS_PER_SANDBOX == 0:
                self._visit(client, f"visitor-{number}")
            while left := goal - self.sent.total():
                rows = self._chance.choices(MIX, WEIGHTS, k=min(left, PIPELINE))
                calls = [self._start(client, method, **params) for _, method, params, _ in rows]
                for call, row in zip(calls, rows, strict=True):
                    self._expect(call, row[-1])

    def _vanish(self) -> None:
        """Goes away with a command, an upload and half a line under way."""
        with Client(self._daemon.socket, check=False) as client:
            self._start(client, "write_file", **TASK, path="half", stream_input=True)
            self._sleeper(client)
            client.send_raw(b'{"jsonrpc":')

    def _cancel(self, client: Client) -> None:
        sleeper = self._sleeper(client)
        self._expect(self._start(client, "cancel", request=sleeper.id), {"cancelled": True})
        self._expect(sleeper, {"reason": "cancelled"})

    def _upload(self, client: Client) -> None:
        upload = self._start(client, "write_file", **TASK, path="upload", stream_input=True)
        self._expect(self._start(client, "input", request=upload.id, data=TEXT, eof=True), {})
        self._expect(upload, {"size": len(TEXT)})

    def _garble(self, client: Client) -> None:
        self.sent["garbage"] += 1
        client.send_raw(b"{]\n")
        self._check(client.receive(), "parse_error")

    def _visit(self, client: Client, task: str) -> None:
        self._expect(self._start(client, "create", task_id=task), {"created": True})
        self._expect(self._start(client, "exec", task_id=task, command="true"), {"exit_code": 0})
        self._expect(self._start(client, "cleanup", task_id=task), {"removed": True})

    def _sleeper(self, client: Client) -> Call:
        call = self._start(client, "exec", **TASK, command="echo up; exec sleep 60", stream=True)
        return call.wait_for(b"up\n")

    def _start(self, client: Client, method: str, /, **params: Any) -> Call:
        self.sent[method] += 1
        return client.start(method, **params)

    def _expect(self, call: Call, expected: str | dict[str, Any]) -> None:
        self._check(call.outcome(), expected)

    def _check(self, answer: dict[str, Any], expected: str | dict[str, Any]) -> None:
        if "error" in answer:
            right = answer["error"]["data"]["kind"] == expected
        else:
            right = isinstance(expected, dict) and expected.items() <= answer["result"].items()
        if not right:
            self.wrong.append(f"expected {expected!r:.100}, but got {answer!r:.300}")


def fill_history(client: Client) -> None:
    """The daemon grows until it keeps all the events that it may, and only then must stay flat."""
    while client.call("events", limit=1)["dropped"] == 0:
        calls = []
        for _ in range(PIPELINE // 2):
            calls.append(client.start("update", **TASK, labels={"run": "calls"}))
            calls.append(client.start("exec", **TASK, argv=["echo", "hi"]))
        for call in calls:
            call.result()


def run(rig: Rig) -> Iterator[Figure]:
    daemon = rig.start(Daemon(rig.config(), check=False))
    client = daemon.connect()
    Box(client, TASK["task_id"]).create().write("text", TEXT)
    fill_history(client)
    load = Load(daemon, rig.random("calls"))

    memory, descriptors = [], []
    for number in range(max(2, rig.scaled(CALLS // CALLS_PER_ROUND))):
        load.round(number)
        # By its answer, the daemon has seen the round's connections close.
        client.call("list")
        memory.append(daemon.memory() / MIB)
        descriptors.append(len(os.listdir(f"/proc/{daemon.process.pid}/fd")))

    yield Figure("calls", load.sent.total())
    yield none_of("wrong answers", load.wrong)
    yield from flatness("resident memory", memory, "MiB", MEMORY_TOLERANCE_MIB)
    yield from flatness("descriptors", descriptors, "", DESCRIPTOR_TOLERANCE)
    yield rig.leaked(daemon.label, client)


def flatness(what: str, samples: list[float], unit: str, tolerance: float) -> Iterator[Figure]:
    tenth = max(1, len(samples) // 10)
    early, late = max(samples[:tenth]), max(samples[tenth:])
    yield Figure(f"{what}, most in the first tenth", early, unit)
    yield Figure(f"{what}, at the end", samples[-1], unit)
    yield Figure(f"{what}, most growth after it", late - early, unit, at_most=tolerance)
