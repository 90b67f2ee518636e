"""What one run works with. All of it is removed when the run ends."""

import contextlib
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from harness import Client, Daemon, Engine, EngineError, Images, wait_until
from soak.figures import Figure

# How long the daemon has to remove its strays, once nothing hinders it.
SETTLE_SECONDS = 120
# Each channel, and the value of the daemon's `channel` key that leads to it.
CHANNELS = {"direct": "auto", "attach": "attach"}

AnyDaemon = TypeVar("AnyDaemon", bound=Daemon)


class Rig(contextlib.ExitStack):
    def __init__(self, seed: int, scale: float, channel: str) -> None:
        super().__init__()
        self.engine = Engine()
        self._seed = seed
        self._scale = scale
        self._channel = channel

    def scaled(self, count: int) -> int:
        return max(1, round(count * self._scale))

    def random(self, purpose: str) -> random.Random:
        """Each thread has its own, so that its choices do not depend on the others' pace."""
        return random.Random(f"{self._seed} {purpose}")

    def config(self, warm: int = 0) -> str:
        """A configuration whose default profile has a new BusyBox image."""
        image = self.enter_context(Images(self.engine)).busybox()
        return (
            f"[daemon]\nchannel = {CHANNELS[self._channel]}\n"
            f"[profile standard]\nimage = {image}\npull = never\nwarm = {warm}\n"
        )

    def start(self, daemon: AnyDaemon) -> AnyDaemon:
        """`auto` can fall back to attach, and the run would then test the wrong channel."""
        self.enter_context(daemon)
        with daemon.connect() as client:
            channel = client.call("create", task_id="trial")["channel"]
            client.call("cleanup", task_id="trial")
        if channel != self._channel:
            raise RuntimeError(f"the channel is {channel}; `sandboxd --check` says why")
        return daemon

    def leaked(self, label: str, client: Client) -> Figure:
        """The containers with this label that are neither a task's nor warm."""
        spare: list[str] = []
        excess = 0

        def settled() -> bool:
            nonlocal spare, excess
            warm = client.call("status")["warm"]
            leased = {one["container_id"] for one in client.call("list")["sandboxes"]}
            spare = sorted(self.engine.containers(label) - leased)
            excess = max(0, len(spare) - warm)
            return excess == 0

        with contextlib.suppress(TimeoutError):
            wait_until(settled, "the strays are gone", SETTLE_SECONDS)
        suspects = [self._describe(container) for container in spare] if excess else []
        return Figure("containers leaked", excess, at_most=0, cases=suspects)

    def _describe(self, container: str) -> str:
        try:
            facts = self.engine.inspect(container)
        except EngineError as error:
            return f"{container}: {error}"
        return f"warm or leaked: {facts['Name']}, {facts['State']['Status']}"


@contextlib.contextmanager
def repeating(steps: Sequence[Callable[[], object]]) -> Iterator[threading.Event]:
    """
    Repeats each step in a thread of its own until the block ends. A step that raises sets the
    event, which stops the others, and the end of the block raises it again.
    """
    stop = threading.Event()

    def repeat(step: Callable[[], object]) -> None:
        try:
            while not stop.is_set():
                step()
        finally:
            stop.set()

    with ThreadPoolExecutor(len(steps)) as threads:
        futures = [threads.submit(repeat, step) for step in steps]
        try:
            yield stop
        finally:
            stop.set()
    for future in futures:
        future.result()
