"""Measures `tpgr serve` over loopback, with one server thread and a durable log. Needs wrk."""

import argparse
import json
import os
import re
import secrets
import statistics
import subprocess
import tempfile
import urllib.request
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from load_generators import CONNECTIONS, SCRIPT_DIRECTORY, Totals, run_open_loop, run_wrk

BUILD = SCRIPT_DIRECTORY.parents[1] / "build"
LIVE_SESSIONS = 256
PAGES = 4
SHORT_SESSION_PAGES = 2
WARM_UP_SECONDS = 4


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    directory: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def get(self, path: str) -> str:
        with urllib.request.urlopen(self.url + path) as response:
            return str(response.read(), "utf-8")

    def get_cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def run_sessions(self, seconds: int, pages: int, *output_path: Path) -> Totals:
        return run_wrk(
            self.url, seconds, "sessions.lua", secrets.token_hex(4), LIVE_SESSIONS, pages, *output_path
        )


@contextmanager
def start_server(options: argparse.Namespace, *flags: str) -> Iterator[Server]:
    options.directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        store = f"--store={options.store}" if options.store else f"--state={directory}/state"
        command = [options.command, "serve", options.model, "--port=0", "--threads=1", store, *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                output = ""
                for line in process.stderr or ():
                    output += line
                    if match := re.search(r"listening on http://.*:(\d+)", line):
                        yield Server(process.pid, int(match[1]), Path(directory))
                        return
                raise SystemExit(output)
            finally:
                process.terminate()


def format_post(route: str, body: str) -> bytes:
    head = f"POST /v1/{route} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def make_session_requests(count: int) -> list[bytes]:
    """Returns requests in the order that sessions.lua sends them."""
    prefix = secrets.token_hex(4)
    sessions = (
        sent // (LIVE_SESSIONS * PAGES) * LIVE_SESSIONS + sent % LIVE_SESSIONS for sent in range(count)
    )
    return [format_post("recommend", f'{{"session":"{prefix}-{session}","k":10}}') for session in sessions]


def prepare_feedback(server: Server, seconds: int) -> Path:
    """Requests slates, then writes a rating for each of their items, interleaved across sessions."""
    model = json.loads(server.get("/v1/model"))
    responses, bodies = server.directory / "pages.jsonl", server.directory / "feedback.jsonl"
    server.run_sessions(seconds, PAGES, responses)
    lines = responses.read_text().split("\n")
    with bodies.open("w") as file:
        for start in range(0, len(lines), LIVE_SESSIONS):
            pages = [json.loads(line) for line in lines[start : start + LIVE_SESSIONS] if line]
            for position in range(10):
                rating = model["lowest" if position % 3 else "highest"]
                for page in pages:
                    item = json.dumps(page["items"][position]["item"])
                    file.write(f'{{"decision":"{page["decision"]}","item":{item},"rating":{rating}}}\n')
    return bodies


def format_percentiles(latencies: list[float]) -> str:
    cuts = statistics.quantiles(latencies, n=100)
    return (
        f"p50 {1000 * cuts[49]:.2f} ms, p99 {1000 * cuts[98]:.2f} ms, longest {1000 * max(latencies):.1f} ms"
    )


def measure_speed(server: Server, seconds: int) -> None:
    health_rate = run_wrk(f"{server.url}/healthz", seconds, "report.lua").rate
    print(f"/healthz: {health_rate:,.0f} per second")
    cold_rate = server.run_sessions(seconds, 1).rate
    print(f"top 10, new sessions: {cold_rate:,.0f} per second, {cold_rate / health_rate:.3f} x /healthz")
    slate_rate = server.run_sessions(seconds, PAGES).rate
    print(f"top 10, {PAGES} slates: {slate_rate:,.0f} per second, {slate_rate / health_rate:.3f} x /healthz")

    half_rate = slate_rate / 2
    count = int(half_rate * seconds)
    latencies = run_open_loop(server.port, make_session_requests(count), half_rate)
    print(f"top 10 at {half_rate:,.0f} per second: {format_percentiles(latencies)}")
    checks = [b"GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"] * (count // 2)
    print(f"/healthz at that rate: {format_percentiles(run_open_loop(server.port, checks, half_rate))}")

    feedback = run_wrk(server.url, seconds, "feedback.lua", prepare_feedback(server, seconds))
    print(f"durable feedback, {CONNECTIONS} connections: {feedback.rate:,.0f} per second, each one new")


def measure_memory(server: Server, seconds: int, sessions: int) -> None:
    print("sessions\tresident MiB\tpeak MiB\tstate directory MiB")
    session_count = 0
    while True:
        status = Path(f"/proc/{server.pid}/status").read_text()
        resident, peak = (int(status.split(f"{name}:")[1].split()[0]) / 1024 for name in ("VmRSS", "VmHWM"))
        stored = sum(file.stat().st_size for file in server.directory.glob("state/*")) / 2**20
        print(f"{session_count}\t{resident:.1f}\t{peak:.1f}\t{stored:.0f}", flush=True)
        if session_count >= sessions:
            return
        session_count += server.run_sessions(seconds, SHORT_SESSION_PAGES).requests // SHORT_SESSION_PAGES


def run_with_feedback(server: Server, seconds: int, rate: float) -> list[float]:
    """Requests slates of 10 items. Users like 10% of the catalog, and rate the first such item of a slate."""
    rating = json.loads(server.get("/v1/model"))["highest"]

    def make_feedback(response: bytes) -> list[bytes]:
        page = json.loads(response.partition(b"\r\n\r\n")[2])
        items = (entry["item"] for entry in page.get("items", ()))
        liked = [item for item in items if zlib.crc32(item.encode()) % 10 == 0]
        bodies = ({"decision": page["decision"], "item": item, "rating": rating} for item in liked[:1])
        return [format_post("feedback", json.dumps(body)) for body in bodies]

    return run_open_loop(server.port, make_session_requests(int(rate * seconds)), rate, make_feedback)


def get_learner_counters(server: Server) -> dict[str, float]:
    counts = re.findall(r"^tpgr_learner_(\w+_total\S*) (\S+)", server.get("/metrics"), re.MULTILINE)
    return {name: float(count) for name, count in counts}


def measure_learning(options: argparse.Namespace) -> None:
    """Alternates servers with and without --learn, because disk latency drifts."""
    flags = {"without": [], "with": ["--learn", "--learn-every=1", "--wait=1", *options.learner.split()]}
    p99_latencies: dict[str, list[float]] = {name: [] for name in flags}
    for name in list(flags) * options.rounds:
        with start_server(options, "--explore=0.2", *flags[name]) as server:
            run_with_feedback(server, WARM_UP_SECONDS, options.rate)
            counts, cpu = get_learner_counters(server), server.get_cpu_seconds()
            latencies = run_with_feedback(server, options.seconds, options.rate)
            cores = (server.get_cpu_seconds() - cpu) / options.seconds
            deltas = {key: int(count - counts[key]) for key, count in get_learner_counters(server).items()}
        print(f"{name} --learn: {format_percentiles(latencies)}, {cores:.2f} cores", deltas or "", flush=True)
        if deltas and (deltas["errors_total"] or not deltas["items_total"]):
            raise SystemExit("the learner failed, or finished no batch; give more --seconds")
        p99_latencies[name].append(statistics.quantiles(latencies, n=100)[98])
    idle_p99, learning_p99 = (1000 * statistics.median(p99_latencies[name]) for name in flags)
    print(f"median p99 at {options.rate:,.0f} per second: {idle_p99:.2f} ms, learning {learning_p99:.2f} ms")
    print(f"ratio: {learning_p99 / idle_p99:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("mode", choices=["speed", "memory", "learning"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--store", help="a Redis URL to use instead of SQLite")
    parser.add_argument("--seconds", type=int, default=6, help="duration of each load or memory sample")
    parser.add_argument("--sessions", type=int, default=1_000_000, help="session count in memory mode")
    parser.add_argument("--rate", type=float, default=2000, help="requests per second in learning mode")
    parser.add_argument("--rounds", type=int, default=3, help="repetitions in learning mode")
    parser.add_argument("--learner", default="", help="extra server options, as --learner=--learn-duty=1")
    parser.add_argument("--command", type=Path, default=BUILD / "release/tpgr", help="the command to measure")
    parser.add_argument(
        "--folder", dest="directory", type=Path, default=BUILD, help="parent of the state directory"
    )
    options = parser.parse_args()
    if options.mode == "learning":
        return measure_learning(options)
    with start_server(options) as server:
        if options.mode == "speed":
            measure_speed(server, options.seconds)
        else:
            measure_memory(server, options.seconds, options.sessions)


if __name__ == "__main__":
    main()
