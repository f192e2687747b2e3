import csv
import math
import signal
import subprocess
from collections import Counter

import pytest
from serving.client import Client, get_item_ids, quote_segment
from serving.fixtures import MARKUP, ServerHarness
from serving.processes import wait_until
from serving.stores import get_logged_id

CATALOG = [f"i{index}" for index in range(90)]


def get_genre(item: str) -> int:
    return int(item[1:]) % 3


def test_times_are_validated_and_stored(harness: ServerHarness) -> None:
    server = harness.start_server()
    api = server.connect()
    event = {"id": "e", "session": "s", "item": "i1", "rating": 5}
    assert api.post("events", **event, time="2024-01-31T01:00:00.5+01:00").expect_ok()["changed"]
    assert not api.post("events", **event, time=1706659200.5).expect_ok()["changed"]
    api.post("events", **event).expect_error(409, "time")
    for time in ["yesterday", "2024-02-31", "1706659200", None, True]:
        api.post("events", **event, time=time).expect_error(400, "time must be")
        api.post("recommend", time=time).expect_error(400, "time must be")
    api.recommend(history=[{"item": "i1", "rating": 5, "time": 10}], time="2024-01-31")
    server.stop()
    assert [record["event_time"] for record in harness.read_records("event")] == [1706659200.5]
    [decision] = harness.read_records("decision")
    assert (decision["history"][0]["event_time"], decision["request_time"]) == (10, 1706659200)


def test_repeated_requests_page_through_the_catalog(any_store_api: Client) -> None:
    slates = [any_store_api.recommend(session="s", k=40) for _ in range(4)]
    served = [item for slate in slates for item in get_item_ids(slate)]
    assert [len(slate["items"]) for slate in slates] == [40, 40, 10, 0]
    assert sorted(served) == sorted(CATALOG)
    assert len({slate["decision"] for slate in slates}) == 4
    assert any_store_api.get_history("s") == [(item, None) for item in served]
    assert any_store_api.recommend_ids(session="another") == served[:10]
    assert len(any_store_api.recommend_ids(session="s", repeats=True)) == 10


@pytest.mark.parametrize("preferred_genre", range(3))
def test_feedback_and_events_adapt_the_next_slate(api: Client, preferred_genre: int) -> None:
    slate = api.recommend(session="asked", k=9, only=CATALOG[:9])
    for position, item in enumerate(get_item_ids(slate)):
        rating = 5 if get_genre(item) == preferred_genre else 1
        assert api.rate(slate, position, rating).expect_ok() == {"changed": True}
        assert api.post("events", id=item, session="found", item=item, rating=rating).expect_ok() == {
            "changed": True
        }
    next_items = api.recommend_ids(session="asked", k=5)
    assert [get_genre(item) for item in next_items] == [preferred_genre] * 5
    assert api.recommend_ids(session="found", k=5) == next_items


@pytest.mark.parametrize(
    ("fields", "options"),
    [({}, []), ({"repeats": True}, ["--repeats"]), ({"where": {"genre": "folk"}}, ["--where=genre=folk"])],
)
def test_a_stateless_request_equals_the_command_line(
    harness: ServerHarness, api: Client, fields: dict, options: list
) -> None:
    rows = [("i4", 5), ("i9", 1), ("i20", None), ("unknown", 4), ("i7", 4)]
    file = harness.directory / "history.csv"
    file.write_text("user,item,rating\n" + "".join(f"u,{item},{rating or ''}\n" for item, rating in rows))
    arguments = [harness.command, "recommend", harness.model, "--history", file, *options]
    expected = list(csv.DictReader(subprocess.check_output(arguments, text=True).splitlines()))

    history = [{"item": item, "rating": rating} for item, rating in rows]
    for _ in range(2):
        slate = api.recommend(session="s", history=history, **fields)
        assert get_item_ids(slate) == [row["item"] for row in expected]
    scores = [entry["score"] for entry in slate["items"]]
    assert scores == pytest.approx([float(row["score"]) for row in expected], abs=1e-4)
    assert api.get_history("s") == []
    assert api.rate(slate, 0, 5).expect_ok() == {"changed": True}


def test_filters(api: Client) -> None:
    ranking = api.recommend_ids(k=90)
    jazz = {item for item in CATALOG if get_genre(item) == 0}
    for where in ({"genre": "jazz"}, ["genre=jazz"], "genre=jazz"):
        assert set(api.recommend_ids(k=90, where=where)) == jazz
    assert set(api.recommend_ids(k=90, where={"genre": ["metal", "folk"]})) == set(CATALOG) - jazz
    assert set(api.recommend_ids(k=90, exclude=ranking[:5])) == set(ranking[5:])
    assert api.recommend_ids(only=["i0", "i1", "i3", "unknown"], exclude=["i0"], where="genre=jazz") == ["i3"]
    assert api.recommend_ids(only=[]) == []
    assert api.recommend(only=["i7"])["items"][0]["title"] == f"Song 7 {MARKUP}"


def test_a_hidden_item_is_excluded_immediately_on_every_thread(any_store_harness: ServerHarness) -> None:
    server = any_store_harness.start_server("--threads", 2)
    clients = [server.connect() for _ in range(4)]
    (best,) = {client.recommend_ids(k=1)[0] for client in clients}
    assert clients[0].send("PUT", f"/v1/hidden/{best}").expect_ok() == {"changed": True}
    for index, client in enumerate(clients):
        assert best not in client.recommend_ids(k=90)
        assert client.recommend_ids(session=f"s{index}", only=[best]) == []
        assert client.recommend_ids(history=[], only=[best], repeats=True) == []
    assert clients[1].send("PUT", f"/v1/hidden/{best}").expect_ok() == {"changed": False}
    assert clients[2].send("GET", "/v1/hidden").expect_ok() == {"items": [best]}
    assert clients[3].send("DELETE", f"/v1/hidden/{best}").expect_ok() == {"changed": True}
    assert {client.recommend_ids(k=1)[0] for client in clients} == {best}


def test_feedback_may_be_late_out_of_order_repeated_or_corrected(any_store_api: Client) -> None:
    api = any_store_api
    first, second = (api.recommend(session="s", k=2) for _ in range(2))
    sent = [(second, 1, 5), (first, 0, 1), (second, 1, 5), (first, 1, 2), (first, 1, 4), (first, 0, 1)]
    changed = [api.rate(*feedback).expect_ok()["changed"] for feedback in sent]
    assert changed == [True, True, False, True, True, False]
    rows = list(zip(get_item_ids(first) + get_item_ids(second), [1, 4, None, 5], strict=True))
    assert api.get_history("s") == rows
    history = [{"item": item, "rating": rating} for item, rating in rows]
    assert api.recommend(session="s")["items"] == api.recommend(history=history)["items"]


def test_an_event_counts_once_even_for_an_unknown_item(any_store_api: Client) -> None:
    session = 'a/b ?%"é\n'
    event = {"id": "e1", "session": session, "item": "i5", "rating": 5}
    assert [any_store_api.post("events", **event).expect_ok()["changed"] for _ in range(2)] == [True, False]
    any_store_api.post("events", **event | {"rating": 1}).expect_error(409, "e1")
    assert any_store_api.post("events", id="e2", session=session, item="new", rating=None).expect_ok()[
        "notes"
    ]
    assert any_store_api.get_history(session) == [("i5", 5), ("new", None)]
    assert "i5" not in any_store_api.recommend_ids(session=session, k=90)


def test_erasing_removes_one_session_and_its_records(any_store_harness: ServerHarness) -> None:
    server = any_store_harness.start_server()
    api = server.connect()
    erased, kept = (api.recommend(session=session) for session in ("erased/1", "kept"))
    for slate in (erased, kept):
        api.rate(slate, 0, 5).expect_ok()
    api.post("events", id="e", session="erased/1", item="i1", rating=5).expect_ok()
    path = f"/v1/sessions/{quote_segment('erased/1')}"
    assert [api.send("DELETE", path).expect_ok()["changed"] for _ in range(2)] == [True, False]
    assert api.get_history("erased/1") == []
    recreated = api.recommend(session="erased/1")
    assert recreated["items"] == erased["items"]
    api.rate(erased, 1, 5).expect_error(404, "decision")
    server.stop()
    assert {record["id"] for record in any_store_harness.read_records("decision")} == {
        get_logged_id(slate["decision"]) for slate in (kept, recreated)
    }
    assert [record["id"] for record in any_store_harness.read_records("feedback")] == [
        get_logged_id(kept["decision"])
    ]
    assert any_store_harness.read_records("event") == []


def test_a_restart_keeps_sessions_decisions_and_hidden_items(any_store_harness: ServerHarness) -> None:
    server = any_store_harness.start_server()
    api = server.connect()
    slate = api.recommend(session="s", k=2)
    api.rate(slate, 0, 5).expect_ok()
    api.send("PUT", "/v1/hidden/i50").expect_ok()
    assert server.stop(signal.SIGINT) == 0
    server.start()
    api = server.connect()
    assert [api.rate(slate, position, 5).expect_ok()["changed"] for position in range(2)] == [False, True]
    assert set(api.recommend_ids(session="s", k=90)) == set(CATALOG) - {"i50", *get_item_ids(slate)}


def test_records_expire_after_the_retention_period(any_store_harness: ServerHarness) -> None:
    api = any_store_harness.start_server("--retention-days", 0.5 / 86400).connect()
    api.send("PUT", "/v1/hidden/i50").expect_ok()
    slate = api.recommend(session="s")
    wait_until(lambda: api.get_history("s") == [])
    api.rate(slate, 0, 5).expect_error(404, "decision")
    assert api.send("GET", "/v1/hidden").expect_ok() == {"items": ["i50"]}


def test_the_logged_probabilities_match_the_sampling_frequencies(harness: ServerHarness) -> None:
    server = harness.start_server(explore=0.5)
    api = server.connect()
    slates = [api.recommend(k=1, only=CATALOG[:3]) for _ in range(400)]
    draws = Counter((entry["item"], entry["probability"]) for slate in slates for entry in slate["items"])
    assert len(draws) == 3 and sum(probability for _, probability in draws) == pytest.approx(1, abs=1e-5)
    for (_, probability), count in draws.items():
        assert abs(count - 400 * probability) < 5.5 * math.sqrt(400 * probability * (1 - probability))
    server.stop()
    logged = {
        record["id"]: (record["model"], record["items"], record["probabilities"])
        for record in harness.read_records("decision")
    }
    assert logged == {
        slate["decision"]: (slate["model"], get_item_ids(slate), [slate["items"][0]["probability"]])
        for slate in slates
    }
