"""A port on this machine's loopback, whose connections a thread passes on."""

import asyncio
import contextlib
import functools
import io
import os
import socket
import struct
import threading
from collections.abc import Callable

from sandboxd import errors
from sandboxd._connection import Plan
from sandboxd._drivers import AsyncStream

HOST = "127.0.0.1"
# More wait in the backlog.
_MAX_CONNECTIONS = 128
_RETRY_INTERVAL = 0.1


class Forward:
    def __init__(self, port: int, connect: Callable[..., Plan[bytes]]) -> None:
        """`connect` takes a connection's input, and `on_output`."""
        try:
            self._listener = socket.create_server((HOST, port), backlog=socket.SOMAXCONN)
        except OSError as failure:
            raise errors.ConflictError(
                f"cannot listen on {HOST}:{port}: {os.strerror(failure.errno or 0)}",
                param="host_port",
            ) from None
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self._connect = connect
        self._pid = os.getpid()
        self._is_closed = False
        threading.Thread(
            target=lambda: asyncio.run(self._serve()), name="sandboxd-port", daemon=True
        ).start()

    def close(self) -> None:
        """The port is free at once. The thread then wakes, and resets the connections."""
        if self._pid == os.getpid() and not self._is_closed:
            self._is_closed = True
            with contextlib.suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        joined: set[asyncio.Task[None]] = set()
        with self._listener:
            while not self._is_closed:
                if len(joined) < _MAX_CONNECTIONS:
                    with contextlib.suppress(OSError):
                        local, _ = await loop.sock_accept(self._listener)
                        joined.add(task := loop.create_task(self._join(local)))
                        task.add_done_callback(joined.discard)
                        continue
                await asyncio.sleep(0 if self._is_closed else _RETRY_INTERVAL)

    async def _join(self, local: socket.socket) -> None:
        """Until the call has ended well, to close resets it: a cut stream must not look whole."""
        with local, contextlib.suppress(OSError, errors.SandboxError):
            local.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            start = functools.partial(self._connect, io.FileIO(local.fileno(), closefd=False))
            async with AsyncStream(lambda take: start(on_output=take)) as stream:
                async for _, data in stream:
                    assert isinstance(data, bytes)
                    if data:
                        await asyncio.get_running_loop().sock_sendall(local, data)
                    else:
                        local.shutdown(socket.SHUT_WR)
            local.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 0, 0))
