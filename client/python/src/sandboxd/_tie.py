"""A connection that is held open so that the daemon ends a sandbox when this program does."""

import contextlib
import threading

from sandboxd import errors
from sandboxd._calls import OnOutput, call, exchange, result_of
from sandboxd._connection import Connection, Message, Plan
from sandboxd._link import Link


class Tie:
    def __init__(self, link: Link, task_id: str) -> None:
        self._link = link
        self._task_id = task_id
        # After an interrupted call there are several, as any may be the one that the daemon knows.
        self._connections: list[Connection] = []
        self._mending = threading.Lock()

    def ask(self, method: str, params: Message, on_output: OnOutput | None = None) -> Plan[Message]:
        """Makes a `create` or an `update` on a new connection, which then holds the sandbox."""
        if "cleanup_on_disconnect" in params:
            raise TypeError("a Sandbox sets cleanup_on_disconnect itself: see its keep()")
        params = {**params, "task_id": self._task_id, "cleanup_on_disconnect": True}
        connection = yield from self._link.connect()
        if self._connections:
            self._connections.append(connection)
        try:
            answer = yield from exchange(connection, method, params, on_output)
        except BaseException:
            if not self._connections:
                connection.close()
            raise
        if "error" not in answer:
            self._connections = [connection]
        elif connection in self._connections:
            self._connections.remove(connection)
        return result_of(answer)

    def mend(self) -> Plan[None]:
        """Ties the sandbox again after a restart of the daemon."""
        held = self._connections
        if not held or held[-1].is_quiet() or not self._mending.acquire(blocking=False):
            return
        try:
            # The call that follows meets the same, and reports it.
            with contextlib.suppress(errors.TaskNotFoundError, errors.SandboxLostError):
                yield from self.ask("update", {})
        finally:
            self._mending.release()

    def undo(self) -> Plan[None]:
        params = {"task_id": self._task_id, "cleanup_on_disconnect": False}
        yield from call(self._link, "update", params)
        self.close()

    def close(self) -> None:
        while self._connections:
            self._connections.pop().close()
