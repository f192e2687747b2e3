"""A closed-loop load generator (wrk) and an open-loop one with a fixed request rate."""

import json
import os
import re
import select
import socket
import subprocess
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
CONNECTIONS = 64
CONTENT_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Totals:
    requests: int
    seconds: float
    failures: int

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


def run_wrk(url: str, seconds: int, script: str, *arguments: object) -> Totals:
    options = ["--threads=1", f"--connections={CONNECTIONS}", f"--duration={seconds}", "--timeout=10"]
    command = ["wrk", *options, f"--script={SCRIPT_DIRECTORY / script}", url, "--", *map(str, arguments)]
    output = subprocess.check_output(
        command, text=True, env=os.environ | {"LUA_PATH": f"{SCRIPT_DIRECTORY}/?.lua"}
    )
    totals = Totals(**json.loads(output.splitlines()[-1]))
    if totals.failures or not totals.requests:
        raise SystemExit(f"{script}: requests failed, or had unexpected responses\n{output}")
    return totals


def is_complete(response: bytes) -> bool:
    head, blank_line, body = response.partition(b"\r\n\r\n")
    if not blank_line:
        return False
    length = CONTENT_LENGTH.search(head)
    if not length or not head.startswith(b"HTTP/1.1 200"):
        raise SystemExit(f"a paced request failed: {response!r}")
    return len(body) >= int(length[1])


def run_open_loop(
    port: int,
    requests: list[bytes],
    rate: float,
    make_follow_ups: Callable[[bytes], list[bytes]] = lambda _: [],
) -> list[float]:
    """Returns each request's latency in seconds, measured from its scheduled time.

    wrk waits for responses before it sends more, so it would under-report stalls (coordinated omission).
    The requests that `make_follow_ups(response)` returns replace the next entries of `requests`.
    """
    with ExitStack() as stack:
        poller = stack.enter_context(select.epoll())
        opened = (
            stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(CONNECTIONS)
        )
        connections = {connection.fileno(): connection for connection in opened}
        for descriptor in connections:
            poller.register(descriptor, select.EPOLLIN)
        idle = deque(connections)
        in_flight: dict[int, tuple[float, bytes]] = {}  # The scheduled time and the partial response.
        latencies: list[float] = []
        follow_ups: deque[bytes] = deque()
        planned = iter(requests)
        sent = 0
        start = time.perf_counter()
        while len(latencies) < len(requests):
            due = start + sent / rate
            delay = due - time.perf_counter() if idle and sent < len(requests) else None
            if delay is not None and delay <= 0:
                descriptor = idle.popleft()
                connections[descriptor].sendall(follow_ups.popleft() if follow_ups else next(planned))
                in_flight[descriptor] = (due, b"")
                sent += 1
            else:
                select.select([poller], [], [], delay)  # epoll's own timeout is in whole milliseconds.
            for descriptor, _ in poller.poll(0):
                received = connections[descriptor].recv(1 << 16)
                if not received:
                    raise SystemExit("the server closed a connection")
                due, response = in_flight.pop(descriptor)
                if is_complete(response := response + received):
                    latencies.append(time.perf_counter() - due)
                    idle.append(descriptor)
                    follow_ups.extend(make_follow_ups(response))
                else:
                    in_flight[descriptor] = (due, response)
        return latencies
