"""kill -9 of the gateway or the daemon at random moments, under the load of `kills` over TLS"""

import ssl
from collections.abc import Iterator
from random import Random

from websockets.exceptions import InvalidHandshake

from harness import Client, Gateway, RpcError
from soak.figures import Figure, none_of
from soak.rig import Rig, repeating
from soak.runs.kills import WORKERS, Victim, Worker, audit, await_moment

KILLS = 100


class RemoteWorker(Worker):
    def __init__(self, gateway: Gateway, key: str, name: str, chance: Random) -> None:
        super().__init__(gateway.daemon_socket, name, chance)
        self._gateway = gateway
        self._key = key

    def step(self) -> None:
        try:
            super().step()
        except (ssl.SSLError, InvalidHandshake):
            self.hang_up()

    def _connect(self) -> Client:
        return self._gateway.websocket(self._key, check=False)


def run(rig: Rig) -> Iterator[Figure]:
    daemon = rig.start(Victim(rig.config(warm=1), check=False))
    gateway = rig.enter_context(Gateway(daemon, tls=True))
    key = gateway.new_key(trusted=True)
    workers: list[Worker] = [
        RemoteWorker(gateway, key, f"w{n}", rig.random(f"worker {n}")) for n in range(WORKERS)
    ]
    # It stays open through the daemon's deaths.
    witness = rig.enter_context(gateway.http(key))
    chance = rig.random("kills")
    kills = {"gateway": 0, "daemon": 0}
    failures = []

    with repeating([worker.step for worker in workers]) as failed:
        while sum(kills.values()) < rig.scaled(KILLS) and not failed.is_set():
            await_moment(chance, workers)
            name, victim = chance.choice([("gateway", gateway), ("daemon", daemon)])
            victim.kill()
            victim.start()
            kills[name] += 1
            if victim is gateway:
                witness.close()
            try:
                witness.call("list")
            except (RpcError, OSError) as error:
                failures.append(f"after a kill of the {name}: {error}")
    yield from (Figure(f"kills of the {name}", count) for name, count in kills.items())
    yield none_of("next calls that failed", failures)

    client = daemon.connect()
    client.call("authenticate", key=key)
    yield from audit(rig, daemon, client, workers)
