import shutil
import signal
import socket
import stat
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from serving.client import Client, Response
from serving.faults import FaultInjector
from serving.fixtures import ServerHarness
from serving.processes import Redis, Server, wait_until
from serving.stores import run_redis_command

PASSWORD = "hunter2"


def wait_for_health(server: Server, status: int, logged_text: str) -> None:
    api = server.connect()
    wait_until(lambda: api.send("GET", "/healthz").status == status, timeout=10)
    wait_until(lambda: logged_text in "".join(server.output), timeout=10)


def send_event(api: Client, event_id: str) -> Response:
    return api.post("events", id=event_id, session="s", item="i1", rating=5)


def test_state_files_are_private_in_an_existing_directory(harness: ServerHarness) -> None:
    state = Path(f"{harness.model}.state")
    state.mkdir(mode=0o755)
    for _ in ("new files", "existing files"):
        server = harness.start_server()
        server.connect().recommend()
        modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in state.iterdir()}
        assert modes == dict.fromkeys(["state.db", "state.db-wal", "state.db-shm"], 0o600)
        server.stop()
        for file in state.iterdir():
            file.chmod(0o644)


def replace_database(state: Path) -> None:
    Path(shutil.copy(state / "state.db", state / "copy")).replace(state / "state.db")


def replace_directory(state: Path) -> None:
    shutil.copytree(state.rename(state.with_name("moved")), state)


def delete_wal(state: Path) -> None:
    (state / "state.db-wal").unlink()


def truncate_database(state: Path) -> None:
    (state / "state.db").write_bytes(b"")


@pytest.mark.parametrize(
    "corrupt_state", [shutil.rmtree, replace_database, replace_directory, delete_wal, truncate_database]
)
def test_a_deleted_or_replaced_state_gives_503(
    harness: ServerHarness, corrupt_state: Callable[[Path], None]
) -> None:
    server = harness.start_server()
    api = server.connect()
    send_event(api, "before").expect_ok()
    corrupt_state(Path(f"{harness.model}.state"))
    for event_id in ("after", "before"):
        send_event(api, event_id).expect_error(503, "deleted or replaced")
    wait_for_health(server, 503, "deleted or replaced")


def test_an_idle_server_notices_that_its_state_was_moved_and_moved_back(harness: ServerHarness) -> None:
    server = harness.start_server()
    state = Path(f"{harness.model}.state")
    moved = state.rename(harness.directory / "moved")
    wait_for_health(server, 503, "unhealthy")
    send_event(server.connect(), "e").expect_error(503)
    moved.rename(state)
    wait_for_health(server, 200, "healthy again")
    assert send_event(server.connect(), "e").expect_ok()["changed"]


def test_a_failing_sync_in_a_checkpoint_gives_503(harness: ServerHarness, fault_library: Path) -> None:
    faults = FaultInjector(harness, fault_library)
    server = harness.start_server()
    api = server.connect()
    faults.set_sync_failure(True)
    excluded = [f"{index:01000}" for index in range(200)]
    acknowledged_count = 0
    while api.post("recommend", exclude=excluded).status == 200:
        acknowledged_count += 1
        assert acknowledged_count < 200
    wait_for_health(server, 503, "sync state.db")
    faults.set_sync_failure(False)
    wait_for_health(server, 200, "healthy again")
    server.stop()
    assert len(harness.read_records("decision")) == acknowledged_count


@pytest.mark.parametrize(
    ("cause", "begin", "end"),
    [
        ("OOM", "CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
        ("NOREPLICAS", "CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"),
        ("can't run this command", "ACL SETUSER default -rpush", "ACL SETUSER default +rpush"),
        ("NOPERM", "ACL SETUSER default resetkeys ~tpgr:format", "ACL SETUSER default allkeys"),
        ("READONLY", "REPLICAOF 127.0.0.1 {port}", "REPLICAOF NO ONE"),
    ],
)
def test_healthz_fails_while_redis_rejects_writes(
    harness: ServerHarness, cause: str, begin: str, end: str
) -> None:
    redis = harness.use_redis()
    server = harness.start_server()
    with socket.create_server(("127.0.0.1", 0)) as silent_primary:
        run_redis_command(redis, *begin.format(port=silent_primary.getsockname()[1]).split())
        wait_for_health(server, 503, cause)
        send_event(server.connect(), "e").expect_error(503)
        assert "healthy again" not in "".join(server.output)
        run_redis_command(redis, *end.split())
    wait_for_health(server, 200, "healthy again")
    assert send_event(server.connect(), "e").expect_ok()["changed"]


def test_healthz_fails_while_redis_cannot_save(harness: ServerHarness) -> None:
    redis = harness.use_redis(save="3600 1")
    server = harness.start_server()
    (harness.directory / "dump.rdb").mkdir()
    run_redis_command(redis, "BGSAVE")
    wait_for_health(server, 503, "MISCONF")


def test_retention_frees_a_redis_that_is_out_of_memory(harness: ServerHarness) -> None:
    redis = harness.use_redis()
    send_event(harness.start_server("--retention-days", 1 / 86400).connect(), "e").expect_ok()
    run_redis_command(redis, "CONFIG", "SET", "maxmemory", 1)
    wait_until(lambda: run_redis_command(redis, "EXISTS", "tpgr:list:s:s") == "0")


def is_rewriting(redis: Redis) -> bool:
    return "aof_rewrite_in_progress:1" in run_redis_command(redis, "INFO", "persistence")


def slow_down_rewrites(redis: Redis) -> None:
    """Makes an AOF rewrite last until `finish_rewrite`, or for at most a minute."""
    run_redis_command(
        redis, "MSET", *(argument for index in range(60) for argument in (f"key{index}", "value"))
    )
    run_redis_command(redis, "CONFIG", "SET", "rdb-key-save-delay", 1_000_000)


def finish_rewrite(redis: Redis) -> None:
    """Turning the AOF off kills the rewriting process."""
    run_redis_command(redis, "CONFIG", "SET", "appendonly", "no", "rdb-key-save-delay", 0)
    run_redis_command(redis, "CONFIG", "SET", "appendonly", "yes")
    wait_until(lambda: not is_rewriting(redis))


def test_enabling_the_aof_is_advised_in_the_safe_order_and_awaited(harness: ServerHarness) -> None:
    redis = harness.use_redis(appendonly="no")
    advice = harness.get_startup_error()
    assert advice.index("CONFIG SET appendonly yes") < advice.index("wait") < advice.index("CONFIG REWRITE")
    slow_down_rewrites(redis)
    run_redis_command(redis, "CONFIG", "SET", "appendonly", "yes")
    assert "first AOF rewrite" in harness.get_startup_error()
    finish_rewrite(redis)
    send_event(harness.start_server().connect(), "e").expect_ok()


@pytest.mark.parametrize("trigger", ["BGREWRITEAOF", "CONFIG SET auto-aof-rewrite-min-size 1"])
def test_only_the_first_aof_rewrite_is_an_outage(harness: ServerHarness, trigger: str) -> None:
    redis = harness.use_redis()
    running = harness.start_server()
    slow_down_rewrites(redis)
    run_redis_command(redis, *trigger.split())
    wait_until(lambda: is_rewriting(redis))
    send_event(harness.start_server().connect(), "e").expect_ok()
    run_redis_command(redis, "CONFIG", "SET", "auto-aof-rewrite-min-size", 1 << 30, "appendonly", "no")
    run_redis_command(redis, "CONFIG", "SET", "appendonly", "yes")
    wait_for_health(running, 503, "first AOF rewrite")
    finish_rewrite(redis)
    wait_for_health(running, 200, "healthy again")


def test_the_password_can_come_from_the_environment_and_is_never_printed(harness: ServerHarness) -> None:
    redis = harness.use_redis(requirepass=PASSWORD)
    assert "TPGR_REDIS_PASSWORD" in harness.get_startup_error()
    harness.env["TPGR_REDIS_PASSWORD"] = f"not-{PASSWORD}"
    error = harness.get_startup_error()
    assert "refused the user or password" in error and PASSWORD not in error
    harness.env["TPGR_REDIS_PASSWORD"] = PASSWORD
    harness.start_server().connect().recommend(session="ann")
    for url in (redis.url, redis.url.replace("//", "//default@")):
        assert "ann" in subprocess.check_output([harness.command, "log", url], env=harness.env, text=True)
    mistyped_url = redis.url.replace("redis://", f"Redis://:{PASSWORD}@")
    run = subprocess.run(
        [harness.command, "eval", harness.model, "--log", mistyped_url], capture_output=True, text=True
    )
    assert run.returncode == 2 and PASSWORD not in run.stderr


def test_the_client_limit_is_not_reported_as_a_wrong_password(harness: ServerHarness) -> None:
    redis = harness.use_redis(requirepass=PASSWORD, maxclients="1")
    url = redis.url.replace("//", f"//:{PASSWORD}@")
    with socket.create_connection(("127.0.0.1", redis.port)):
        run = subprocess.run([harness.command, "log", url], capture_output=True, text=True)
    assert "max number of clients" in run.stderr


def test_a_url_as_the_state_directory_is_rejected(
    harness: ServerHarness, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(harness.directory)
    error = harness.get_startup_error("--state", f"redis://:{PASSWORD}@127.0.0.1:1")
    assert "--store" in error and PASSWORD not in error
    assert list(harness.directory.iterdir()) == [harness.model]


def test_a_session_of_large_requests_is_rebuilt_in_bounded_slices(any_store_harness: ServerHarness) -> None:
    harness = any_store_harness
    server = harness.start_server("--threads", 1)
    api = server.connect()
    only = ["i1", *(f"{index:0100}" for index in range(2000))]
    for _ in range(100):
        api.recommend(session="large", only=only, repeats=True)
    api.post("events", id="e", session="large", item="i2", rating=5).expect_ok()
    server.stop(signal.SIGTERM)
    if harness.redis:
        # Redis disconnects a client whose unread replies exceed this.
        run_redis_command(harness.redis, "CONFIG", "SET", "client-output-buffer-limit", "normal 4mb 0 0")
    server.start()
    with ThreadPoolExecutor(1) as pool:
        history = pool.submit(server.connect().get_history, "large")
        api = server.connect()
        while not history.done():
            api.recommend(k=1)
    assert history.result() == [("i1", None), ("i2", 5)]
    state = harness.redis.url if harness.redis else f"{harness.model}.state"
    exported = subprocess.check_output([harness.command, "log", state], text=True)
    assert exported.count("large,") == 101
