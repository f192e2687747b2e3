"""Traffic that makes a server with --learn promote a model."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from serving.client import Client, Json, get_item_ids
from serving.fixtures import ServerHarness
from serving.processes import Server, wait_until

BATCH_SIZE = 300
# Choosing between two items makes each promotion test conclusive.
ITEM_PAIR = FIRST_ITEM, SECOND_ITEM = ["i0", "i1"]


def start_learner(harness: ServerHarness, *options: object, batch_size: int = BATCH_SIZE) -> Server:
    learner_options = ["--learn-every", 0.05, "--learn-duty", 1, "--learn-batch", batch_size, "--wait", 0.2]
    return harness.start_server("--learn", *learner_options, *options, explore=0.5)


def send_sessions(server: Server, session_count: int, liked: str = SECOND_ITEM) -> list[str]:
    """Rates one item in each of `session_count` new sessions, and returns their names."""

    def run_sessions(names: list[str]) -> None:
        with closing(server.connect()) as api:
            for name in names:
                slate = api.recommend(session=name, k=1, only=ITEM_PAIR)
                api.rate(slate, 0, 5 if get_item_ids(slate) == [liked] else 1).expect_ok()

    names = [f"{time.time_ns()}-{index}" for index in range(session_count)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run_sessions, (names[first::8] for first in range(8))))
    return names


def get_learner_metric(api: Client, name: str) -> float:
    lines = api.send("GET", "/metrics").text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"tpgr_learner_{name} "))


def send_batch(server: Server, liked: str = SECOND_ITEM) -> None:
    """Sends exactly one batch, and waits until the learner has processed it."""
    api = server.connect()
    wait_until(lambda: get_learner_metric(api, "batch_items"))
    before, batch_size = get_learner_metric(api, "items_total"), int(get_learner_metric(api, "batch_items"))
    send_sessions(server, batch_size, liked)
    wait_until(lambda: get_learner_metric(api, "items_total") == before + batch_size)


def get_model_checksum(server: Server) -> str:
    with closing(server.connect()) as api:
        return api.send("GET", "/v1/model").expect_ok()["model"]


def get_promotions(server: Server) -> Json:
    return server.connect().send("GET", "/v1/promotions").expect_ok()


def promote_model(server: Server) -> str:
    before = get_model_checksum(server)
    for _ in range(5):
        send_batch(server)
        if (model := get_model_checksum(server)) != before:
            return model
    raise AssertionError("".join(server.output))
