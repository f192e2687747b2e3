import pytest
from serving.client import Client, get_item_ids
from serving.fixtures import ServerHarness


def test_a_body_that_is_not_a_json_object_is_rejected(api: Client) -> None:
    bodies = [b"", b"{", b'{"k": 1,}', b'{"k": 1} {}', b"[]", b'{"k": NaN}', b'{"session": "\xff"}']
    for route in ("recommend", "feedback", "events"):
        for body in bodies:
            api.send("POST", f"/v1/{route}", body).expect_error(400, "JSON")
    assert len(api.recommend_ids()) == 10


def test_the_error_names_an_invalid_field(api: Client) -> None:
    invalid_fields = [("k", value) for value in (0, -1, 1.5, "3", 10**6, 10**19)] + [
        ("session", 7),
        ("session", "s" * 10_000),
        ("exclude", "i1"),
        ("only", [1]),
        ("history", [["i1", 5]]),
        ("repeats", "yes"),
        ("where", 3),
        ("sesion", "s"),
    ]
    for field, value in invalid_fields:
        api.post("recommend", **{field: value}).expect_error(400, field)
    api.post("recommend", where={"colour": "red"}).expect_error(409, "colour")
    event = {"id": "e", "session": "s", "item": "i1", "rating": 5}
    for missing in event:
        api.post("events", **{name: event[name] for name in event if name != missing}).expect_error(
            400, missing
        )


def test_invalid_feedback_names_the_cause_and_is_not_stored(harness: ServerHarness) -> None:
    server = harness.start_server()
    api = server.connect()
    slate = api.recommend(session="s", k=1)
    (item,), (later,) = get_item_ids(slate), api.recommend_ids(session="s", k=1)
    for decision in ("nothing", "0123456789abcdef.s", slate["decision"] + "x", slate["decision"][1:]):
        api.post("feedback", decision=decision, item=item, rating=5).expect_error(404, "decision")
    api.post("feedback", decision=slate["decision"], item=later, rating=5).expect_error(409, later)
    api.rate(slate, 0, "5").expect_error(400, "rating")
    for rating in (0, 0.9, 5.1, 6, -1e300):
        api.rate(slate, 0, rating).expect_error(409, "scale")
        api.post("events", id="e", session="s", item="i1", rating=rating).expect_error(409, "scale")
        api.post("recommend", history=[{"item": "i1", "rating": rating}]).expect_error(409, "scale")
    assert api.get_history("s") == [(item, None), (later, None)]
    server.stop()
    assert [len(harness.read_records(kind)) for kind in ("decision", "feedback", "event")] == [2, 0, 0]


def test_unknown_routes_and_methods(api: Client) -> None:
    api.send("GET", "/v1/nothing").expect_error(404)
    response = api.send("GET", "/v1/recommend")
    response.expect_error(405)
    assert response.headers["Allow"] == "POST"
    for name in ("%", "%zz", "%ff"):
        api.send("GET", f"/v1/sessions/{name}").expect_error(400)


@pytest.mark.parametrize(
    ("option", "value"), [("--explore", 2), ("--port", 70_000), ("--store", "elsewhere")]
)
def test_an_invalid_option_fails_at_startup(harness: ServerHarness, option: str, value: object) -> None:
    assert option in harness.get_startup_error(option, value)
