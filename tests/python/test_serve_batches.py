from concurrent.futures import ThreadPoolExecutor

from serving.client import Client, Json, get_item_ids
from serving.fixtures import ServerHarness


def make_feedback_call(slate: Json, position: int, rating: float | None) -> Json:
    return {
        "feedback": {"decision": slate["decision"], "item": get_item_ids(slate)[position], "rating": rating}
    }


def test_a_batch_equals_its_individual_calls(any_store_api: Client) -> None:
    def make_calls(session: str) -> list[Json]:
        slate = any_store_api.recommend(session=session, k=6)
        return [
            *(make_feedback_call(slate, position, 1 + position % 5) for position in range(6)),
            {"recommend": {"session": session, "k": 7}},
            make_feedback_call(slate, 0, 5),
            make_feedback_call(slate, 0, 5),
            {"event": {"id": "e", "session": session, "item": "i1", "rating": 5}},
            {"recommend": {"k": 2}},
            {"recommend": {"session": session, "where": "genre=folk"}},
        ]

    routes = {"recommend": "recommend", "feedback": "feedback", "event": "events"}
    individual = [
        any_store_api.post(routes[name], **body).expect_ok()
        for call in make_calls("a")
        for name, body in call.items()
    ]
    batched = any_store_api.post("batch", calls=make_calls("b")).expect_ok()
    assert batched["failed"] == 0
    without_decision = {"decision": None}
    assert [response | without_decision for response in batched["replies"]] == [
        response | without_decision for response in individual
    ]
    assert any_store_api.get_history("b") == any_store_api.get_history("a")
    assert any_store_api.rate(batched["replies"][-1], 0, 5).expect_ok() == {"changed": True}


def test_a_rejected_call_does_not_affect_the_others(api: Client) -> None:
    slate = api.recommend(session="s", k=2)
    unknown = {"feedback": {"decision": "0123456789abcdef.s", "item": "i1", "rating": 5}}
    response = api.post(
        "batch", calls=[make_feedback_call(slate, 0, 99), unknown, make_feedback_call(slate, 1, 5)]
    ).expect_ok()
    assert [result.get("status") for result in response["replies"]] == [409, 404, None]
    assert "unknown" in response["replies"][1]["error"]
    assert response["failed"] == 2
    assert api.get_history("s") == list(zip(get_item_ids(slate), [None, 5], strict=True))


def test_a_malformed_batch_names_the_call_and_does_nothing(api: Client) -> None:
    valid_call = {"recommend": {"session": "s"}}
    api.post("batch", calls=[valid_call, {"recommend": {"k": 0}}]).expect_error(400, "calls[1]: k must be")
    api.post("batch", calls=[valid_call, {}]).expect_error(400, "one field")
    api.post("batch", calls=[valid_call | {"event": {}}]).expect_error(400, "one field")
    api.post("batch", calls=[valid_call] * 1001).expect_error(400, "at most 1000")
    api.post("batch", calls=[valid_call] + [{"recommend": {"k": 1000}}] * 10).expect_error(
        400, "split the batch"
    )
    assert api.get_history("s") == []
    assert api.post("batch", calls=[]).expect_ok() == {"replies": [], "failed": 0}


def test_concurrent_batches_of_one_session_never_repeat_an_item(any_store_harness: ServerHarness) -> None:
    server = any_store_harness.start_server("--threads", 3)

    def send_batches(index: int) -> list[str]:
        api = server.connect()
        calls = [{"recommend": {"session": f"s{session}", "k": 1}} for session in range(10)] * 3
        replies = [
            response for _ in range(5) for response in api.post("batch", calls=calls).expect_ok()["replies"]
        ]
        return [f"{response['decision'][17:]} {get_item_ids(response)[0]}" for response in replies]

    with ThreadPoolExecutor(6) as pool:
        served = [item for items in pool.map(send_batches, range(6)) for item in items]
    api = server.connect()
    stored = [f"s{session} {item}" for session in range(10) for item, _ in api.get_history(f"s{session}")]
    assert len(set(served)) == 900
    assert sorted(served) == sorted(stored)
