"""Repeated feedback on an item: the merge rule, and which requests are retries."""

import pickle
import random
from pathlib import Path

import pytest
from serving.client import Client, get_item_ids
from serving.fixtures import ServerHarness

import tpgr

# The values that the tests send, by kind of feedback.
VALUES: dict[str, list[float | None]] = {
    "ratings": [None, 1, 2.5, 5],
    "likes": [None, 0, 1],
    "counts": [None, 0, 1, 2],
    "events": [None, 0, 0.25, 1, -1],
}


def install_model(harness: ServerHarness, ratings: Path, kind: str) -> tpgr.Model:
    """Trains a model of `kind` and makes it the one that `harness` serves."""
    options = {"rounds": 2, "episodes": 8, "steps": 4, "beam": 2, "seed": 1}
    if kind == "events":
        text = ratings.read_text().replace(",5\n", ",buy\n").replace(",1\n", ",view\n")
        (events := harness.directory / "events.csv").write_text(
            text.replace("rating", "event") + "u0,i0,refund\n"
        )
        model = tpgr.train(events, events="view=0.25,buy=1,refund=-1", **options)
    else:
        model = tpgr.train(ratings, feedback=kind, **options)
    model.save(harness.model)
    return model


@pytest.mark.parametrize("kind", VALUES)
def test_sessions_batches_and_the_server_give_the_same_list(
    harness: ServerHarness, ratings: Path, kind: str
) -> None:
    model = install_model(harness, ratings, kind)
    api = harness.start_server().connect()
    generator = random.Random(1)
    for case in range(25):
        items = [f"i{index}" for index in generator.sample(range(90), 4)]
        rows = [(generator.choice(items), generator.choice(VALUES[kind])) for _ in range(10)]
        session = model.session()
        for index, (item, value) in enumerate(rows):
            session.feedback(item, value)
            if index % 3 == 0:
                session.recommend()
        expected = [(entry.item, pytest.approx(entry.score, abs=1e-4)) for entry in session.recommend()]

        for other in (
            model.session(rows),
            model.session(session.history),
            pickle.loads(pickle.dumps(session)),
        ):
            assert other.recommend() == session.recommend(), rows

        lines = "".join(f"u,{item},{'' if value is None else value}\n" for item, value in rows)
        (history_file := harness.directory / "history.csv").write_text("user,item,value\n" + lines)
        batch = model.recommend(history_file)
        assert list(zip(batch["item"], batch["score"], strict=True)) == expected, rows

        history = [{"item": item, "rating": value} for item, value in rows]
        calls = [
            {"event": {"id": str(index), "session": f"s{case}"} | row} for index, row in enumerate(history)
        ]
        assert api.post("batch", calls=calls).expect_ok()["failed"] == 0
        assert api.get_history(f"s{case}") == session.history, rows
        for slate in (api.recommend(session=f"s{case}"), api.recommend(history=history)):
            assert [(entry["item"], entry["score"]) for entry in slate["items"]] == expected, rows


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("ratings", [None, 5, 1, None], 1),
        ("likes", [0, 1, 0, None], 1),
        ("counts", [None, 2, 0, 2, None], 4),
        ("events", [0.25, 1, 0.25, 0], 1),
    ],
)
def test_a_history_holds_the_merged_value_at_the_first_position(
    harness: ServerHarness, ratings: Path, kind: str, values: list[float | None], expected: float
) -> None:
    rows = [row for value in values for row in [("i1", value), ("i2", None)]]
    assert install_model(harness, ratings, kind).session(rows).history == [("i1", expected), ("i2", None)]


def test_feedback_of_zero_withdraws_a_like(harness: ServerHarness, ratings: Path) -> None:
    install_model(harness, ratings, "likes")
    api = harness.start_server().connect()
    slate = api.recommend(session="s", k=1)
    assert [api.rate(slate, 0, rating).expect_ok()["changed"] for rating in (1, 0)] == [True, True]
    assert api.get_history("s") == [(get_item_ids(slate)[0], 0)]
    history = [{"item": get_item_ids(slate)[0], "rating": 0}]
    assert api.recommend(session="s")["items"] == api.recommend(history=history)["items"]


def test_without_an_id_only_a_repeat_of_the_latest_rating_is_a_retry(any_store_api: Client) -> None:
    slate = any_store_api.recommend(session="s", k=1)
    changed = [
        any_store_api.rate(slate, 0, rating).expect_ok()["changed"] for rating in (5, 1, 5, 5, None, None, 5)
    ]
    assert changed == [True, True, True, False, True, False, False]
    assert any_store_api.get_history("s") == [(get_item_ids(slate)[0], 5)]


def test_a_retry_with_an_id_changes_nothing_even_after_a_restart(any_store_harness: ServerHarness) -> None:
    server = any_store_harness.start_server()
    api = server.connect()
    slate = api.recommend(session="s", k=2)
    item, other_item = get_item_ids(slate)
    first = {"decision": slate["decision"], "item": item, "rating": 5, "id": "first"}
    assert api.post("feedback", **first).expect_ok() == {"changed": True}
    assert api.post("feedback", **first | {"rating": 1, "id": "second"}).expect_ok() == {"changed": True}
    server.stop()
    server.start()
    api = server.connect()
    assert api.post("feedback", **first).expect_ok() == {"changed": False}
    api.post("feedback", **first | {"rating": 2}).expect_error(409, '"first" was sent before')
    api.post("feedback", **first | {"item": other_item}).expect_error(409, '"first" was sent before')
    api.post("feedback", **first | {"id": ""}).expect_error(400, "id must be")
    assert api.get_history("s") == [(item, 1), (other_item, None)]
    server.stop()
    assert [record["key"] for record in any_store_harness.read_records("feedback")] == ["first", "second"]


def test_equal_counts_with_distinct_ids_add_up_once(harness: ServerHarness, ratings: Path) -> None:
    install_model(harness, ratings, "counts")
    api = harness.start_server().connect()
    slate = api.recommend(session="s", k=1)
    feedback = {"decision": slate["decision"], "item": get_item_ids(slate)[0], "rating": 2}
    calls = [{"feedback": feedback | {"id": key}} for key in "aba"]
    for expected in ([True, True, False], [False, False, False]):
        assert [
            reply["changed"] for reply in api.post("batch", calls=calls).expect_ok()["replies"]
        ] == expected
    assert api.get_history("s") == [(feedback["item"], 4)]
