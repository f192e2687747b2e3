import json
import signal
import stat
import subprocess
import time
import urllib.request
from itertools import pairwise
from pathlib import Path

import pytest
from serving.client import get_item_ids
from serving.fixtures import ServerHarness
from serving.learning import (
    BATCH_SIZE,
    FIRST_ITEM,
    ITEM_PAIR,
    SECOND_ITEM,
    get_learner_metric,
    get_model_checksum,
    get_promotions,
    promote_model,
    send_batch,
    send_sessions,
    start_learner,
)
from serving.processes import Server, wait_until


@pytest.fixture(autouse=True)
def untrained_model(harness: ServerHarness, titles: Path) -> None:
    """Replaces the model with one that has no interactions."""
    options = ["--items", titles, "--feedback=ratings", "--scale=1:5", "-o", harness.model]
    subprocess.run([harness.command, "train", *options], check=True)


def test_promotions_survive_a_kill_and_can_be_rolled_back(harness: ServerHarness) -> None:
    original = harness.model.read_bytes()
    server = start_learner(harness, "--learn-keep", 2)
    checksums = [
        get_model_checksum(server),
        promote_model(server),
        promote_model(server),
        promote_model(server),
    ]
    changes = get_promotions(server)["changes"]
    assert [(change["parent"], change["model"]) for change in changes] == list(pairwise(checksums))
    assert all(change["low"] <= change["gain"] <= change["high"] and change["items"] for change in changes)
    assert f"promoted model {checksums[1]}" in "".join(server.output)

    with urllib.request.urlopen(f"{server.url}/v1/model/file") as response:
        (harness.directory / "served.tpgr").write_bytes(response.read())
    model_directory = Path(f"{harness.model}.state/models")
    assert {file.stem for file in model_directory.glob("*.tpgr")} == set(checksums[2:])
    assert all(
        stat.S_IMODE(path.stat().st_mode) & 0o77 == 0
        for path in (model_directory, *model_directory.iterdir())
    )
    assert (harness.directory / "served.tpgr").read_bytes() == (
        model_directory / f"{checksums[3]}.tpgr"
    ).read_bytes()
    assert harness.model.read_bytes() == original

    server.stop()
    server = harness.start_server()
    api = server.connect()
    slate = api.recommend(session="s", k=1, only=ITEM_PAIR)
    assert (slate["model"], get_item_ids(slate)) == (checksums[3], [SECOND_ITEM])
    api.send("DELETE", "/v1/sessions/s").expect_ok()
    assert api.send("POST", "/v1/model/reload").expect_ok()["model"] == checksums[3]
    assert api.send("POST", "/v1/model/rollback").expect_ok()["model"] == checksums[2]
    server.stop()
    server.start()
    assert get_model_checksum(server) == checksums[2]
    assert server.connect().send("POST", "/v1/model/rollback").expect_ok()["model"] == checksums[0]
    server.connect().send("POST", "/v1/model/rollback").expect_error(409)
    server.stop()

    # The learner skips the traffic from before the rollback.
    server = start_learner(harness)
    send_batch(server)
    assert (get_model_checksum(server), get_learner_metric(server.connect(), "items_total")) == (
        checksums[0],
        BATCH_SIZE,
    )
    assert [change["type"] for change in get_promotions(server)["changes"][3:]] == ["rollback"] * 2
    assert server.stop(signal.SIGTERM) == 0


def test_replicas_follow_one_learner_and_another_takes_over(harness: ServerHarness) -> None:
    redis = harness.use_redis()
    first, second, follower = start_learner(harness), start_learner(harness), harness.start_server()
    original, promoted = get_model_checksum(first), promote_model(first)
    wait_until(lambda: get_model_checksum(second) == get_model_checksum(follower) == promoted)
    assert get_learner_metric(second.connect(), "items_total") == 0

    # A learner that stalls loses its lease. Deleting the key avoids waiting for the expiry.
    first.process.send_signal(signal.SIGSTOP)
    cli = ["redis-cli", "-u", redis.url]
    assert 0 < int(subprocess.check_output([*cli, "PTTL", "tpgr:learner"])) <= 4000
    subprocess.check_output([*cli, "DEL", "tpgr:learner"])
    wait_until(lambda: get_learner_metric(second.connect(), "items_total") > 0)
    assert (
        get_learner_metric(second.connect(), "items_total") == BATCH_SIZE
    )  # The promoted model's test batch.
    first.process.send_signal(signal.SIGCONT)
    wait_until(lambda: get_learner_metric(first.connect(), "active") == 0)
    newest = promote_model(second)
    wait_until(lambda: get_model_checksum(first) == get_model_checksum(follower) == newest)

    for expected in (promoted, original):
        follower.connect().send("POST", "/v1/model/rollback").expect_ok()
        wait_until(lambda: get_model_checksum(first) == get_model_checksum(second) == expected)  # noqa: B023
    assert subprocess.check_output([*cli, "KEYS", "tpgr:model*"]).strip() == b""

    redis.stop()
    wait_until(lambda: get_learner_metric(second.connect(), "errors_total") > 0)
    redis.start()
    wait_until(lambda: second.connect().post("recommend").status == 200)


def test_a_candidate_that_the_next_batch_contradicts_is_not_promoted(harness: ServerHarness) -> None:
    server = start_learner(harness)
    original = get_model_checksum(server)
    send_batch(server, liked=SECOND_ITEM)
    send_batch(server, liked=FIRST_ITEM)
    assert get_model_checksum(server) == original
    rejection = get_promotions(server)["rejections"][-1]
    assert (rejection["type"], rejection["parent"]) == ("worse", original)
    assert rejection["gain"] < 0


def test_a_backlog_is_read_in_windows_without_erased_sessions(harness: ServerHarness) -> None:
    server = harness.start_server(explore=0.5)
    for name in send_sessions(server, 4 * BATCH_SIZE)[:10]:
        server.connect().send("DELETE", f"/v1/sessions/{name}").expect_ok()
    server.stop()
    time.sleep(1.2)  # The learner lags the clock by a second, and all this traffic must be backlog.
    api = start_learner(harness, batch_size=1).connect()
    wait_until(lambda: get_learner_metric(api, "items_total") >= 4 * BATCH_SIZE - 10)
    assert get_learner_metric(api, "items_total") == 4 * BATCH_SIZE - 10
    record = json.loads(Path(f"{harness.model}.state/models/promotions.json").read_text())
    assert len(record["changes"] + record["rejections"]) >= 2


def test_learning_needs_exploration(harness: ServerHarness) -> None:
    assert "--explore" in harness.get_startup_error("--learn")
    server = harness.start_server()
    send_sessions(server, 5)
    server.stop()
    server = Server(
        [harness.command, "serve", harness.model, "--port=0", "--learn", "--learn-batch=1"], harness.env
    )
    harness.daemons.append(server)
    assert server.connect().send("GET", "/v1/model").expect_ok()["explore"] == 0.2
    server.stop()

    server = start_learner(harness, batch_size=1)
    wait_until(lambda: "learning step failed" in "".join(server.output))
    server.connect().recommend()
