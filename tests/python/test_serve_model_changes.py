"""A new model file keeps what the service has learned or is rejected, and a rollback is durable."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from serving.client import get_item_ids
from serving.learning import (
    FIRST_ITEM,
    ITEM_PAIR,
    SECOND_ITEM,
    get_model_checksum,
    promote_model,
    send_sessions,
    start_learner,
)
from serving.processes import wait_until


def run_command(harness, *arguments):
    return subprocess.run(
        [str(argument) for argument in (harness.command, *arguments)], capture_output=True, text=True
    )


def reload_model(server):
    return server.connect().send("POST", "/v1/model/reload")


def roll_back(server):
    return server.connect().send("POST", "/v1/model/rollback")


def get_scores(server, items):
    """Without exploration, the scores of a new user show which weights are served."""
    slate = server.connect().recommend(k=len(items), only=items)
    return {entry["item"]: entry["score"] for entry in slate["items"]}


def write_file(harness, name, text):
    (harness.directory / name).write_text(text)
    return harness.directory / name


def train_in_place(harness, ratings):
    """Unlike the harness's copy of a model, this one has its users file."""
    assert (
        run_command(harness, "train", ratings, "--rounds=20", "--episodes=64", "-o", harness.model).returncode
        == 0
    )


def learn_to_prefer_second(harness, titles):
    """Returns a server whose promoted model prefers SECOND_ITEM, which its model file does not."""
    assert (
        run_command(harness, "train", "--items", titles, "--scale=1:5", "-o", harness.model).returncode == 0
    )
    server = start_learner(harness)
    promote_model(server)
    server.stop()
    return harness.start_server()


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_catalog_edit_keeps_live_learning(any_store_harness, titles, is_restarted):
    harness = any_store_harness
    server = learn_to_prefer_second(harness, titles)
    learned, scores = get_model_checksum(server), get_scores(server, ITEM_PAIR)
    assert scores[SECOND_ITEM] > scores[FIRST_ITEM]
    added = write_file(harness, "added.csv", "item,title,genre\nnew,New song,jazz\ni1,Renamed,metal\n")
    removed = write_file(harness, "removed.txt", "i5\n")
    edit = run_command(
        harness, "update", harness.model, "--add", added, "--remove", removed, "-o", harness.model
    )
    assert edit.returncode == 0, edit.stderr
    if is_restarted:
        server.stop()
        server.start()
    else:
        reload_model(server).expect_ok()

    assert get_scores(server, ITEM_PAIR) == pytest.approx(scores)
    titles_by_item = {entry["item"]: entry["title"] for entry in server.connect().recommend(k=99)["items"]}
    assert (titles_by_item["new"], titles_by_item["i1"]) == ("New song", "Renamed")
    assert len(titles_by_item) == 90 and "i5" not in titles_by_item

    edited = get_model_checksum(server)
    server.stop()
    server = start_learner(harness)
    assert get_model_checksum(server) == edited
    wait_until(lambda: send_sessions(server, 100) and get_model_checksum(server) != edited)
    server.stop()
    server = harness.start_server()
    assert "new" in get_item_ids(server.connect().recommend(k=99))
    wait_until(lambda: roll_back(server).expect_ok()["model"] == edited)
    assert roll_back(server).expect_ok()["model"] == learned
    assert reload_model(server).expect_ok()["model"] == edited


def test_a_model_that_discards_live_learning_needs_force(any_store_harness, titles, ratings, model_files):
    harness = any_store_harness
    server = learn_to_prefer_second(harness, titles)
    learned = get_model_checksum(server)
    harness.replace_model(model_files[1].read_bytes())
    reload_model(server).expect_error(409, "--force")
    assert get_model_checksum(server) == learned
    server.stop()
    assert "would discard" in harness.get_startup_error()

    server = harness.start_server("--force")
    assert get_model_checksum(server) != learned
    assert roll_back(server).expect_ok()["model"] == learned
    server.stop()
    server = harness.start_server()
    assert get_model_checksum(server) == learned

    training = ["train", ratings, "--rounds=1", "--episodes=1", "-o", harness.model, "--force"]
    assert run_command(harness, *training).returncode == 0
    assert reload_model(server).expect_ok()["previous"] == learned


def test_train_and_update_stop_before_replacing_the_file_of_a_learning_service(harness, ratings):
    train_in_place(harness, ratings)
    server = start_learner(harness)
    promote_model(server)
    content = harness.model.read_bytes()
    rows = write_file(harness, "rows.csv", "user,item,rating\nu0,i3,5\nnew,i4,1\n")
    for arguments in (["train", ratings], ["update", harness.model, "--data", rows]):
        result = run_command(harness, *arguments, "-o", harness.model)
        assert result.returncode == 2 and "--force" in result.stderr, result.stderr
    assert harness.model.read_bytes() == content

    state = f"{harness.model}.state"
    result = run_command(
        harness, "update", harness.model, "--data", rows, "--log", state, "-o", harness.model
    )
    assert result.returncode == 0, result.stderr
    reload_model(server).expect_ok()


def test_data_stops_once_decisions_that_the_model_learned_from_have_expired(harness, ratings):
    train_in_place(harness, ratings)
    state, rows = (
        Path(f"{harness.model}.state"),
        write_file(harness, "rows.csv", "user,item,rating\nnew,i4,1\n"),
    )
    server = harness.start_server(explore=0.5)
    send_sessions(server, 200)
    server.stop()
    assert run_command(harness, "update", harness.model, "--log", state, "-o", harness.model).returncode == 0
    update = ["update", harness.model, "--data", rows, "-o", harness.directory / "next.tpgr", "--log"]
    exported_log = write_file(harness, "log.csv", run_command(harness, "log", state).stdout)
    for log in (state, exported_log):
        result = run_command(harness, *update, log)
        assert result.returncode == 0, result.stderr

    # Expiry removes the earliest session first, and one is enough to lose an online update.
    with closing(sqlite3.connect(state / "state.db")) as database, database:
        first_session = "SELECT list FROM records WHERE record ->> 'type' = 'decision' ORDER BY time LIMIT 1"
        database.execute(f"DELETE FROM records WHERE list = ({first_session})")
    result = run_command(harness, *update, state)
    assert result.returncode == 2 and "expired" in result.stderr, result.stderr
    result = run_command(harness, *update, state, "--force", "--json")
    assert json.loads(result.stdout)["rows"] == 1


@pytest.mark.parametrize("is_released_format", [False, True])
def test_undoing_a_reload_survives_a_restart(any_store_harness, model_files, is_released_format):
    harness = any_store_harness
    if is_released_format:
        harness.replace_model((Path(__file__).parents[1] / "released/0.1.0/ratings.tpgr").read_bytes())
    server = harness.start_server()
    good, scores = get_model_checksum(server), get_scores(server, ITEM_PAIR)
    harness.replace_model(model_files[1].read_bytes())
    bad = reload_model(server).expect_ok()["model"]
    assert roll_back(server).expect_ok()["model"] == good
    server.stop()
    server.start()
    assert (get_model_checksum(server), get_scores(server, ITEM_PAIR)) == (good, scores)
    roll_back(server).expect_error(409)
    assert reload_model(server).expect_ok()["model"] == bad


@pytest.mark.parametrize("is_earlier", [False, True])
def test_a_log_without_the_learned_decisions_does_not_replace_them(harness, ratings, is_earlier):
    """A later log simulates expired decisions, and a concurrent one simulates another service."""
    train_in_place(harness, ratings)
    other = harness.start_server("--state", harness.directory / "other", explore=0.5)
    if is_earlier:
        send_sessions(other, 3)
    server = start_learner(harness)
    promote_model(server)
    send_sessions(other, 3)
    rows = write_file(harness, "rows.csv", "user,item,rating\nnew,i4,1\n")
    result = run_command(
        harness,
        "update",
        harness.model,
        "--data",
        rows,
        "--log",
        harness.directory / "other",
        "-o",
        harness.model,
    )
    assert result.returncode == 2 and "would discard" in result.stderr, result.stderr


def test_force_resets_live_learning_to_a_model_of_the_same_training(harness, titles):
    server = learn_to_prefer_second(harness, titles)
    assert (
        run_command(
            harness, "train", "--items", titles, "--scale=1:5", "-o", harness.model, "--force"
        ).returncode
        == 0
    )
    reload_model(server).expect_ok()
    assert len(set(get_scores(server, ITEM_PAIR).values())) == 1
