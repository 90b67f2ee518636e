"""A web server on loopback: files, and git repositories through git's own CGI program."""

import functools
import http.server
import os
import ssl
import subprocess
import threading
from pathlib import Path
from typing import Any


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        self.server.seen.append((self.requestline, self.headers))

    def do_GET(self) -> None:
        if ".git/" in self.path:
            self.serve_git()
        else:
            super().do_GET()

    def do_POST(self) -> None:
        self.serve_git()

    def serve_git(self) -> None:
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.directory,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", "") if self.server.git_v2 else "",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        done = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, capture_output=True, check=False
        )
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.send_response(int(headers.pop("Status", "200")[:3]))
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


class WebServer(http.server.ThreadingHTTPServer):
    """Serves `root` as `localhost`. With `tls`, clients must trust the file `certificate`."""

    request_queue_size = 256

    def __init__(self, root: Path, *, tls: bool = False, git_v2: bool = True) -> None:
        super().__init__(("127.0.0.1", 0), functools.partial(Handler, directory=str(root)))
        self.git_v2 = git_v2
        self.seen: list[Any] = []
        self.host = f"localhost:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.certificate = root / "certificate.pem"
        if tls:
            self.socket = self._context(root / "key.pem").wrap_socket(self.socket, server_side=True)

    def __enter__(self) -> "WebServer":
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def _context(self, key: Path) -> ssl.SSLContext:
        request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        names = "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
        files = ["-keyout", key, "-out", self.certificate]
        subprocess.run([*request.split(), *names.split(), *files], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, key)
        return context
