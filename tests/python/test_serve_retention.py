import csv
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from serving.client import Client, get_item_ids
from serving.faults import FaultInjector
from serving.fixtures import ServerHarness
from serving.processes import Server, wait_until
from serving.stores import run_redis_command


@pytest.fixture
def faults(any_store_harness: ServerHarness, fault_library: Path) -> FaultInjector:
    return FaultInjector(any_store_harness, fault_library)


def send_event(api: Client, session: str) -> None:
    api.post("events", id=str(time.time_ns()), session=session, item="i1", rating=5).expect_ok()


def wait_for_maintenance() -> None:
    """Waits for one clock update and one expiry pass in either store."""
    time.sleep(1)


def stop_gracefully(server: Server) -> None:
    assert server.stop(signal.SIGTERM) == 0


def read_waiting_flags(harness: ServerHarness, session: str) -> list[str]:
    state = harness.redis.url if harness.redis else f"{harness.model}.state"
    text = subprocess.check_output([harness.command, "log", state, "--wait", "0.2"], text=True)
    return [row["waiting"] for row in csv.DictReader(text.splitlines()) if row["session"] == session]


def remove_settings(harness: ServerHarness) -> None:
    """Leaves the state as release 0.1 wrote it."""
    if harness.redis:
        run_redis_command(harness.redis, "DEL", "tpgr:settings")
        run_redis_command(harness.redis, "EXPIRE", "tpgr:list:s:old", 300 * 86400)
        return
    with closing(sqlite3.connect(f"{harness.model}.state/state.db")) as database:
        database.execute("DROP TABLE IF EXISTS settings")


def read_stored_retention_days(harness: ServerHarness) -> float:
    if harness.redis:
        return int(run_redis_command(harness.redis, "HGET", "tpgr:settings", "retention_ms") or -1) / 86400e3
    with closing(sqlite3.connect(f"{harness.model}.state/state.db")) as database:
        query = "SELECT value / 86400e3 FROM settings WHERE name = 'retention_ms'"
        return database.execute(query).fetchone()[0]


def test_a_start_without_the_flag_uses_the_stored_retention(any_store_harness: ServerHarness) -> None:
    stop_gracefully(any_store_harness.start_server("--retention-days", 0.5 / 86400))
    api = any_store_harness.start_server().connect()
    send_event(api, "s")
    wait_until(lambda: api.get_history("s") == [], timeout=10)


@pytest.mark.parametrize("has_settings", [True, False])
def test_a_start_without_the_flag_keeps_a_40_day_old_log(
    any_store_harness: ServerHarness, faults: FaultInjector, has_settings: bool
) -> None:
    faults.set_clock_offset(-40)
    server = any_store_harness.start_server("--retention-days", 365)
    send_event(server.connect(), "old")
    stop_gracefully(server)
    faults.set_clock_offset(0)
    if not has_settings:
        remove_settings(any_store_harness)
    server = any_store_harness.start_server()
    wait_for_maintenance()
    assert server.connect().get_history("old") == [("i1", 5)]
    assert read_stored_retention_days(any_store_harness) == (365 if has_settings else 0)
    assert ("pass --retention-days" in "".join(server.output)) != has_settings
    if any_store_harness.redis:
        assert run_redis_command(any_store_harness.redis, "TTL", "tpgr:list:s:old") == "-1"


def test_a_recent_log_without_a_setting_gets_the_default(any_store_harness: ServerHarness) -> None:
    server = any_store_harness.start_server()
    send_event(server.connect(), "old")
    stop_gracefully(server)
    remove_settings(any_store_harness)
    any_store_harness.start_server()
    wait_until(lambda: read_stored_retention_days(any_store_harness) == 30)


@pytest.mark.parametrize("restarts", [True, False])
def test_a_clock_that_is_briefly_a_year_ahead_deletes_nothing(
    any_store_harness: ServerHarness, faults: FaultInjector, restarts: bool
) -> None:
    server = any_store_harness.start_server()
    send_event(server.connect(), "before")
    for days in (365, 0):
        if restarts:
            stop_gracefully(server)
        faults.set_clock_offset(days)
        if restarts:
            server.start()
        send_event(server.connect(), "after")
        wait_for_maintenance()
    stop_gracefully(server)
    assert len(any_store_harness.read_records("event")) == 3


@pytest.mark.parametrize(("first_offset", "second_offset"), [(1, 0), (0, -1)])
def test_rewards_are_finalized_after_the_clock_goes_back(
    any_store_harness: ServerHarness, faults: FaultInjector, first_offset: int, second_offset: int
) -> None:
    faults.set_clock_offset(first_offset)
    server = any_store_harness.start_server()
    server.connect().recommend(session="earlier", k=1)
    stop_gracefully(server)
    faults.set_clock_offset(second_offset)
    server.start()
    server.connect().recommend(session="later", k=1)
    stop_gracefully(server)
    wait_until(lambda: read_waiting_flags(any_store_harness, "later") == ["0"], timeout=10)


@pytest.mark.parametrize("restarts", [True, False])
def test_the_learner_continues_after_the_clock_was_a_day_ahead(
    any_store_harness: ServerHarness, faults: FaultInjector, restarts: bool
) -> None:
    faults.set_clock_offset(1)
    options = ["--learn", "--learn-every", 0.05, "--learn-duty", 1, "--learn-batch", 100, "--wait", 0.2]
    server = any_store_harness.start_server(*options, explore=0.5)
    server.connect().recommend(k=1)
    wait_for_maintenance()
    if restarts:
        server.stop()
    faults.set_clock_offset(0)
    if restarts:
        server.start()
    api = server.connect()
    for _ in range(12):
        api.rate(api.recommend(k=10), 0, 5).expect_ok()

    def has_learned() -> bool:
        lines = api.send("GET", "/metrics").text.splitlines()
        return any(line.startswith("tpgr_learner_items_total") and float(line.split()[1]) for line in lines)

    wait_until(has_learned)


def test_an_active_session_keeps_its_ratings_and_loses_its_old_decisions(
    any_store_harness: ServerHarness,
) -> None:
    api = any_store_harness.start_server("--retention-days", 1.5 / 86400).connect()
    slate = api.recommend(session="s", k=2)
    disliked, unrated = get_item_ids(slate)
    api.rate(slate, 0, 1).expect_ok()
    api.post("events", id="e", session="s", item="bought", rating=5).expect_ok()
    send_event(api, "idle")

    def has_expired() -> bool:
        send_event(api, "s")
        return api.get_history("idle") == []

    wait_until(has_expired)
    wait_until(lambda: has_expired() and api.rate(slate, 0, 1).status == 404)
    assert api.get_history("s")[:2] == [(disliked, 1), ("bought", 5)]
    assert api.recommend_ids(session="s", only=[disliked, unrated]) == [unrated]
    assert read_waiting_flags(any_store_harness, "s")
    wait_until(lambda: api.get_history("s") == [])
