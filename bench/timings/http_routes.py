"""Times each route of `tpgr serve`, with sequential requests on one loopback connection."""

import json
import socket
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from inputs import WHERE, Inputs, K, Times
from load_generators import CONTENT_LENGTH
from service import start_server

PAGES = 4
BATCH_CALLS = 250
REPEATS = 100
SLOW_REPEATS = 3
PLAIN_ROUTES = {
    "info": "/v1/model",
    "health": "/healthz",
    "metrics": "/metrics",
    "schema": "/openapi.json",
    "page": "/",
    "promotions": "/v1/promotions",
    "hidden": "/v1/hidden",
}


class Client:
    """Uses a raw socket, because http.client's overhead exceeds the latency of most routes."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection, self.responses = connection, connection.makefile("rb")
        self.samples: dict[str, list[float]] = defaultdict(list)

    def send(self, label: str, method: str, route: str, body: object = None) -> bytes:
        text = "" if body is None else json.dumps(body)
        head = f"{method} {route} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(text)}\r\n\r\n"
        start = time.perf_counter()
        self.connection.sendall((head + text).encode())
        status = self.responses.readline()
        headers = b"".join(iter(self.responses.readline, b"\r\n")) if status else b""
        length = CONTENT_LENGTH.search(headers)
        response = self.responses.read(int(length[1])) if length else b""
        self.samples[label].append(time.perf_counter() - start)
        if not status.startswith(b"HTTP/1.1 200"):
            raise SystemExit(f"{method} {route}: {status!r} {response!r}")
        return response

    def post(self, label: str, route: str, **fields: object) -> Any:
        return json.loads(self.send(label, "POST", f"/v1/{route}", fields))


def run_sessions(client: Client, decisions: int) -> None:
    """Sends positive feedback for one item of each slate."""
    rating = json.loads(client.send("info", "GET", "/v1/model"))["highest"]
    for index in range(decisions):
        slate = client.post(
            "recommend" if index % PAGES else "new", "recommend", session=f"s{index // PAGES}", k=K
        )
        item = slate["items"][index % K]["item"]
        client.post("feedback", "feedback", decision=slate["decision"], item=item, rating=rating)


def send_batches(client: Client, inputs: Inputs) -> float:
    """Returns the total round-trip time, in seconds."""
    rows = inputs.batch_rows.set_axis(["user", "item", "rating"], axis=1).astype({"item": str})
    histories = (
        user_rows[["item", "rating"]].to_dict("records")
        for _, user_rows in rows.groupby("user", observed=True)
    )
    while calls := [
        {"recommend": {"history": history, "k": K}} for history in islice(histories, BATCH_CALLS)
    ]:
        if (response := client.post("batch", "batch", calls=calls))["failed"]:
            raise SystemExit(f"a batch had failed calls: {response}")
    return sum(client.samples.pop("batch"))


def call_remaining_routes(client: Client, inputs: Inputs) -> None:
    history = [{"item": item, "rating": rating} for item, rating in inputs.history_pairs]
    for index in range(REPEATS):
        client.post("history", "recommend", history=history, k=K)
        client.post("where", "recommend", history=history, k=K, where=WHERE)
        client.post("event", "events", id=f"e{index}", session=f"s{index}", **history[0])
        client.send("session", "GET", f"/v1/sessions/s{index}")
        client.send("erase", "DELETE", f"/v1/sessions/s{index}")
        for label, route in PLAIN_ROUTES.items():
            client.send(label, "GET", route)
    for method in ["PUT", "DELETE"] * REPEATS:
        client.send("hide", method, f"/v1/hidden/{inputs.history_pairs[0][0]}")
    # A reload swaps the model only if the server's copy of the file has changed.
    inputs.output.replace(next(inputs.directory.glob(f"*/{inputs.model.name}")))
    for _ in range(SLOW_REPEATS):
        client.send("save", "GET", "/v1/model/file")
        client.send("first", "POST", "/v1/model/reload")
        client.send("rollback", "POST", "/v1/model/rollback")


@contextmanager
def connect(inputs: Inputs, *options: str) -> Iterator[Client]:
    with (
        start_server(inputs.model, options, inputs.directory / "server.log") as port,
        socket.create_connection(("127.0.0.1", port)) as connection,
    ):
        yield Client(connection)


def time_routes(inputs: Inputs) -> Times:
    """Also writes the state directory that the `--log` calls read."""
    with connect(inputs, f"--state={inputs.state}", "--explore=0.2") as client:
        run_sessions(client, inputs.decisions)
        call_remaining_routes(client, inputs)
    # A second server keeps these decisions out of that state directory.
    with connect(inputs) as other:
        batch = send_batches(other, inputs)
    return {label: statistics.median(times) for label, times in client.samples.items()} | {"batch": batch}
