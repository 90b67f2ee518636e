"""A daemon as another machine sees it."""

import secrets

from harness.client import Client
from harness.daemon import Daemon
from harness.gateway import Gateway
from harness.programs import Sandboxctl


class Remote:
    """
    Stands in for `daemon` in tests that are to run through `gateway` too. Its `socket` is the URL,
    and `env` has the key of a new trusted caller, which is also who connect() is.
    """

    def __init__(self, daemon: Daemon, gateway: Gateway) -> None:
        self.daemon = daemon
        self.gateway = gateway
        self.socket = gateway.url
        self.key = gateway.new_key(f"remote-{secrets.token_hex(4)}", trusted=True)
        self.env = {"SANDBOXD_KEY": self.key, "SANDBOXD_CA_FILE": str(gateway.ca_file)}
        self.sandboxctl = Sandboxctl(self.socket, self.env)

    def connect(self) -> Client:
        client = self.daemon.connect()
        client.call("authenticate", key=self.key)
        return client

    def tasks(self) -> set[str]:
        with self.connect() as client:
            return {each["task_id"] for each in client.call("list")["sandboxes"]}

    def check_health(self) -> None:
        self.daemon.check_health()
        self.gateway.check_health()
