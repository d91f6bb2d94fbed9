"""A server that the benchmark starts on loopback, and a client for it."""

import contextlib
import json
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

TIMEOUT_SECONDS = 600


class Counts(NamedTuple):
    """Tokens, as the server counted them."""

    prompt: int
    generated: int


@dataclass(frozen=True)
class Dialect:
    ready_path: str
    generate_path: str
    request: Callable[[str, int], dict[str, Any]]  # From a prompt and the tokens wanted.
    count_keys: tuple[str, str]  # Of Counts' fields, in the last line of a streamed answer.


@dataclass(frozen=True)
class Server:
    dialect: Dialect
    port: int
    pid: int
    started: float  # By time.perf_counter(), before the process existed.

    def _exchange(self, path: str, body: object = None) -> tuple[int, bytes]:
        with contextlib.closing(HTTPConnection("127.0.0.1", self.port, TIMEOUT_SECONDS)) as http:
            if body is None:
                http.request("GET", path)
            else:
                http.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
            response = http.getresponse()
            return response.status, response.read()

    def is_ready(self) -> bool:
        try:
            return self._exchange(self.dialect.ready_path)[0] == 200
        except ConnectionError:
            return False

    def generate(self, prompt: str, tokens: int) -> Counts:
        request = self.dialect.request(prompt, tokens)
        status, body = self._exchange(self.dialect.generate_path, request)
        line = body.strip().rpartition(b"\n")[2].removeprefix(b"data: ")
        if status != 200 or "error" in (last := json.loads(line)):
            raise RuntimeError(f"{self.dialect.generate_path} answered {status}: {line!r}")
        return Counts(*(last[key] for key in self.dialect.count_keys))

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", status)
        return int(kibibytes) * 1024 / 1e6


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def serve(
    dialect: Dialect, port: int, command: list[str], environment: dict[str, str] | None = None
) -> Iterator[Server]:
    """Runs `command`, which must listen on `port`, from when it is ready until the block ends."""
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        with subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process:
            try:
                server = Server(dialect, port, process.pid, started)
                while not server.is_ready():
                    late = time.perf_counter() > started + TIMEOUT_SECONDS
                    if process.poll() is not None or late:
                        log.seek(0)
                        tail = log.read()[-2000:].decode(errors="replace")
                        raise RuntimeError(f"{command[0]} did not start:\n{tail}")
                    time.sleep(0.005)
                yield server
            finally:
                process.kill()
