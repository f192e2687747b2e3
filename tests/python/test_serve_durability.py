import random
import resource
import signal
import time
from collections.abc import Callable

import pytest
from serving.client import Client, get_item_ids
from serving.fixtures import ServerHarness
from serving.load_generator import LoadGenerator
from serving.processes import wait_until


def test_fifty_kills_lose_nothing_and_count_nothing_twice(harness: ServerHarness) -> None:
    server = harness.start_server("--threads", 2, explore=0.1)
    generator = random.Random(1)
    with LoadGenerator(server) as load:
        for _ in range(50):
            load.wait_for_feedback()
            time.sleep(generator.uniform(0, 0.01))
            assert server.stop() == -signal.SIGKILL
            server.start()
    assert len(load.failures) >= 50
    load.check_stored_exactly_once(harness)


def test_either_of_two_replicas_may_be_killed(harness: ServerHarness) -> None:
    harness.use_redis()
    replicas = [harness.start_server(explore=0.1) for _ in range(2)]
    with LoadGenerator(*replicas) as load:
        for replica in replicas * 5:
            load.wait_for_feedback()
            assert replica.stop() == -signal.SIGKILL
            load.wait_for_feedback()
            replica.start()
    assert len(load.failures) >= 10
    load.check_stored_exactly_once(harness)


def test_replicas_see_each_others_changes_at_once(harness: ServerHarness) -> None:
    harness.use_redis()
    one, other = (harness.start_server().connect() for _ in range(2))
    slates = [api.recommend(session="s") for api in (one, other, one)]
    assert len({item for slate in slates for item in get_item_ids(slate)}) == 30
    assert [api.rate(slates[0], 0, 5).expect_ok()["changed"] for api in (other, one)] == [True, False]
    one.send("PUT", "/v1/hidden/i1").expect_ok()
    assert other.recommend_ids(only=["i1"]) == []
    # The new session is as long as the one in the first replica's cache.
    other.send("DELETE", "/v1/sessions/s").expect_ok()
    new_items = [item for _ in range(4) for item in other.recommend_ids(session="s", k=1)]
    assert one.get_history("s") == [(item, None) for item in new_items]
    one.rate(slates[0], 1, 5).expect_error(404, "decision")


def test_a_graceful_shutdown_under_load_keeps_everything(any_store_harness: ServerHarness) -> None:
    server = any_store_harness.start_server()
    idle = server.connect()
    idle.recommend()
    with LoadGenerator(server) as load:
        load.wait_for_feedback()
        assert server.stop(signal.SIGTERM) == 0
        server.start()
    load.check_stored_exactly_once(any_store_harness)


def check_outage(api: Client, begin: Callable[[], object], end: Callable[[], object]) -> None:
    slate = api.recommend(session="s", k=2)
    api.rate(slate, 0, 5).expect_ok()
    begin()
    # Sent twice, because the retry of a failed write must not count as a duplicate.
    for _ in range(2):
        api.rate(slate, 1, 1).expect_error(503)
    api.post("events", id="e", session="s", item="found", rating=5).expect_error(503)
    api.post("recommend", session="s").expect_error(503)
    feedback_call = {"feedback": {"decision": slate["decision"], "item": get_item_ids(slate)[1], "rating": 1}}
    api.post("batch", calls=[feedback_call, feedback_call, {"recommend": {"session": "s"}}]).expect_error(503)
    assert api.send("GET", "/healthz").status == 503
    end()
    # A load balancer sends nothing else until this passes.
    wait_until(lambda: api.send("GET", "/healthz").status == 200)
    assert api.rate(slate, 1, 1).expect_ok() == {"changed": True}
    assert api.get_history("s") == list(zip(get_item_ids(slate), [5, 1], strict=True))


def test_a_full_disk_gives_503_until_space_is_freed(harness: ServerHarness) -> None:
    server = harness.start_server()

    def limit_file_size(size: int) -> None:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    check_outage(
        server.connect(), lambda: limit_file_size(1), lambda: limit_file_size(resource.RLIM_INFINITY)
    )
    server.stop()
    assert sorted(record["rating"] for record in harness.read_records("feedback")) == [1, 5]


def test_a_redis_outage_gives_503_until_redis_restarts(harness: ServerHarness) -> None:
    redis = harness.use_redis()
    check_outage(harness.start_server().connect(), redis.stop, redis.start)


def test_killing_redis_under_load_loses_nothing(harness: ServerHarness) -> None:
    redis = harness.use_redis()
    with LoadGenerator(harness.start_server()) as load:
        for _ in range(2):
            load.wait_for_feedback()
            redis.stop()
            redis.start()
        load.wait_for_feedback()
    assert load.failures
    load.check_stored_exactly_once(harness)


@pytest.mark.parametrize(
    ("setting", "value"),
    [("appendonly", "no"), ("appendfsync", "everysec"), ("maxmemory-policy", "allkeys-lru")],
)
def test_a_redis_that_could_lose_records_is_rejected(
    harness: ServerHarness, setting: str, value: str
) -> None:
    harness.use_redis(**{setting: value})
    assert setting in harness.get_startup_error()
