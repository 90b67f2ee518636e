"""kill -9 of the daemon at random moments, under creates, writes, commands and cleanups"""

import contextlib
import itertools
import random
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from harness import Box, Client, Daemon, RpcError, wait_until
from soak.figures import Figure, none_of
from soak.rig import Rig, repeating

KILLS = 200
WORKERS = 3
TASKS_PER_WORKER = 3
CREATE_SHARE = 0.15
FILES_PER_TASK = 8
# The largest takes several frames, so that a kill can fall between them or inside one.
FILE_SIZES = (16, 4096, 200_000)

# Early kills are spread over the logarithm of time, to hit start-up on fast and slow machines.
EARLY_SHARE = 0.35
EARLY_EXPONENTS = (-2.5, -0.5)
# These follow a confirmed create, so that tasks come about however slow the engine is.
AFTER_CREATE_SHARE = 0.25
AFTER_CREATE_SECONDS = (0, 0.3)
OTHER_SECONDS = (0.3, 1.5)

STEP_PAUSE = 0.02
NO_DAEMON = (FileNotFoundError, ConnectionError, EOFError)


class Victim(Daemon):
    """A daemon that can be started without waiting until it answers."""

    _awaited = True

    def launch(self) -> None:
        self._awaited = False
        self.start()
        self._awaited = True

    def await_answer(self) -> None:
        wait_until(self._answers, "the daemon answers")

    def _answers(self) -> bool:
        return not self._awaited or super()._answers()


class Worker:
    """A client that keeps a ledger of what the daemon has confirmed to it."""

    def __init__(self, socket: Path, name: str, chance: random.Random) -> None:
        self._socket = socket
        self._chance = chance
        self._names = (f"{name}-{number}" for number in itertools.count())
        self._client: Client | None = None
        # By task and path, what a file may hold: more than one content while a write is in doubt.
        self.tasks: dict[str, dict[str, set[str]]] = {}
        # Tasks whose create or cleanup was sent and not answered, which may or may not exist.
        self.doubtful: list[str] = []
        self.confirmed: Counter[str] = Counter()
        self.lost_tasks: list[str] = []
        self.lost_files: list[str] = []
        self.wrong: list[str] = []

    def step(self) -> None:
        time.sleep(STEP_PAUSE)
        try:
            self._client = self._client or self._connect()
            self._act(self._client)
        except NO_DAEMON:
            self.hang_up()
        except RpcError as error:
            self.wrong.append(str(error))

    def hang_up(self) -> None:
        if self._client is not None:
            self._client.close()
        self._client = None

    def audit(self, client: Client) -> None:
        for task in list(self.tasks):
            with self._using(client, task) as box:
                self._verify(box)

    def _connect(self) -> Client:
        return Client(self._socket, check=False)

    def _act(self, client: Client) -> None:
        if self.doubtful:
            self._settle(client)
        elif self._wants_task():
            self._create(client)
        else:
            [action] = self._chance.choices([self._write, self._exec, self._retire], [10, 8, 1])
            with self._using(client, self._chance.choice(list(self.tasks))) as box:
                action(box)

    def _wants_task(self) -> bool:
        has_room = len(self.tasks) < TASKS_PER_WORKER
        return not self.tasks or (has_room and self._chance.random() < CREATE_SHARE)

    @contextlib.contextmanager
    def _using(self, client: Client, task: str) -> Iterator[Box]:
        try:
            yield Box(client, task)
        except RpcError as error:
            if error.kind not in ("task_not_found", "sandbox_lost"):
                raise
            self.lost_tasks.append(f"{task}: {error}")
            self._drop(task)

    def _create(self, client: Client) -> None:
        task = next(self._names)
        self.doubtful.append(task)
        client.call("create", task_id=task)
        self.tasks[self.doubtful.pop()] = {}
        self.confirmed["creates"] += 1

    def _settle(self, client: Client) -> None:
        client.call("cleanup", task_id=self.doubtful[-1])
        self.doubtful.pop()
        self.confirmed["cleanups"] += 1

    def _write(self, box: Box) -> None:
        files = self.tasks[box.task_id]
        path = f"file-{self._chance.randrange(FILES_PER_TASK)}"
        content = self._chance.randbytes(self._chance.choice(FILE_SIZES) // 2).hex()
        if path in files:
            self._verify_file(box, path)
        if path in files:
            files[path].add(content)
        box.write(path, content)
        files[path] = {content}
        self.confirmed["writes"] += 1

    def _exec(self, box: Box) -> None:
        word = self._chance.randbytes(8).hex()
        result = box.exec(f"echo {word}; exit 3")
        if (result["exit_code"], result["stdout"]) != (3, f"{word}\n"):
            self.wrong.append(f"{box.task_id}: echo {word} gave {result}")
        self.confirmed["commands"] += 1

    def _retire(self, box: Box) -> None:
        self._verify(box)
        self._drop(box.task_id)

    def _drop(self, task: str) -> None:
        del self.tasks[task]
        self.doubtful.append(task)

    def _verify(self, box: Box) -> None:
        self._exec(box)
        for path in list(self.tasks[box.task_id]):
            self._verify_file(box, path)

    def _verify_file(self, box: Box, path: str) -> None:
        """Comes before each overwrite and cleanup too, since either would hide a loss."""
        files = self.tasks[box.task_id]
        try:
            fault = None if box.read(path) in files[path] else "it has other content"
        except RpcError as error:
            if error.kind != "file_error":
                raise
            fault = error.message
        if fault:
            self.lost_files.append(f"{box.task_id} {path}: {fault}")
            del files[path]


def confirmed_to(workers: list[Worker]) -> Counter[str]:
    return sum((worker.confirmed.copy() for worker in workers), Counter())


def await_moment(chance: random.Random, workers: list[Worker]) -> None:
    kind = chance.random()
    if kind < EARLY_SHARE:
        time.sleep(10 ** chance.uniform(*EARLY_EXPONENTS))
    elif kind < EARLY_SHARE + AFTER_CREATE_SHARE:
        creates = confirmed_to(workers)["creates"]
        wait_until(lambda: confirmed_to(workers)["creates"] > creates, "a create is confirmed")
        time.sleep(chance.uniform(*AFTER_CREATE_SECONDS))
    else:
        time.sleep(chance.uniform(*OTHER_SECONDS))


def run(rig: Rig) -> Iterator[Figure]:
    daemon = rig.start(Victim(rig.config(warm=1), check=False))
    workers = [Worker(daemon.socket, f"w{n}", rig.random(f"worker {n}")) for n in range(WORKERS)]
    chance = rig.random("kills")
    kills = unserved = 0

    with repeating([worker.step for worker in workers]) as failed:
        while kills < rig.scaled(KILLS) and not failed.is_set():
            before = confirmed_to(workers)
            await_moment(chance, workers)
            daemon.kill()
            kills += 1
            unserved += confirmed_to(workers) == before
            daemon.launch()
    daemon.await_answer()
    yield Figure("kills", kills)
    yield Figure("kills before any call was confirmed", unserved)
    yield from audit(rig, daemon, daemon.connect(), workers)


def audit(rig: Rig, daemon: Victim, client: Client, workers: list[Worker]) -> Iterator[Figure]:
    for worker in workers:
        worker.hang_up()
        worker.audit(client)
    confirmed = confirmed_to(workers)
    for what in ("creates", "writes", "commands", "cleanups"):
        yield Figure(f"{what} confirmed", confirmed[what], at_least=1)

    known = {task for worker in workers for task in (*worker.tasks, *worker.doubtful)}
    listed = {one["task_id"] for one in client.call("list")["sandboxes"]}
    yield none_of("tasks lost", [case for one in workers for case in one.lost_tasks])
    yield none_of("files lost", [case for one in workers for case in one.lost_files])
    yield none_of("tasks back after their cleanup", sorted(listed - known))
    yield none_of("errors and wrong answers", [case for one in workers for case in one.wrong])
    yield rig.leaked(daemon.label, client)
