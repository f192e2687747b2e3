import re
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from serving.client import Client


def wait_until(condition: Callable[[], object], timeout: float = 30) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.005)


class Daemon:
    """A restartable process. It is ready once it prints a line that matches `ready_pattern`."""

    def __init__(
        self, arguments: Sequence[object], ready_pattern: str, env: dict[str, str] | None = None
    ) -> None:
        self.arguments = [str(argument) for argument in arguments]
        self.ready_pattern = ready_pattern
        self.env = env
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(
            self.arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=self.env
        )
        self.output: list[str] = []
        for line in self.process.stdout:
            self.output.append(line)
            if match := re.search(self.ready_pattern, line):
                self.ready_match = match
                threading.Thread(target=self.output.extend, args=[self.process.stdout], daemon=True).start()
                self.running = True
                return
        raise AssertionError(f"exit status {self.process.wait()}: {''.join(self.output)}")

    @property
    def port(self) -> int:
        return int(self.ready_match[1])

    def stop(self, signal_number: signal.Signals = signal.SIGKILL) -> int:
        self.running = False
        self.process.send_signal(signal_number)
        return self.process.wait(30)


class Server(Daemon):
    def __init__(self, arguments: Sequence[object], env: dict[str, str]) -> None:
        super().__init__(arguments, r"listening on http://127\.0\.0\.1:(\d+)", env)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def connect(self) -> Client:
        if not self.running:
            raise ConnectionRefusedError("the server is down")
        return Client(self.port)


class Redis(Daemon):
    DURABLE_SETTINGS = {
        "appendonly": "yes",
        "appendfsync": "always",
        "maxmemory-policy": "noeviction",
        "save": "",
    }

    def __init__(self, directory: Path, overrides: dict[str, str]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.chosen_port = probe.getsockname()[1]
        settings = (
            {"bind": "127.0.0.1", "port": self.port, "dir": directory} | self.DURABLE_SETTINGS | overrides
        )
        options = [part for name, value in settings.items() for part in (f"--{name}", value)]
        super().__init__(["redis-server", *options], "Ready to accept connections")

    @property
    def port(self) -> int:
        return self.chosen_port

    @property
    def url(self) -> str:
        return f"redis://127.0.0.1:{self.port}"
