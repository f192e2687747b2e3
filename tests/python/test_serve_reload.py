import signal
from pathlib import Path

import pytest
from serving.client import Client, get_item_ids
from serving.fixtures import ServerHarness
from serving.load_generator import LoadGenerator
from serving.processes import wait_until


def test_reloads_under_load_drop_no_request(harness: ServerHarness, model_files: list[Path]) -> None:
    server = harness.start_server("--threads", 2)
    api = server.connect()
    with LoadGenerator(server) as load:
        for file in reversed(model_files * 5):
            load.wait_for_feedback(40)
            harness.replace_model(file.read_bytes())
            model = api.send("POST", "/v1/model/reload").expect_ok()["model"]
            assert api.recommend()["model"] == model
    assert load.failures == []
    assert len({slate["model"] for slate in load.slates}) == 2
    load.check_stored_exactly_once(harness)


def test_a_session_continues_through_a_reload_and_a_rollback(
    harness: ServerHarness, model_files: list[Path]
) -> None:
    server = harness.start_server()
    api = server.connect()
    api.send("POST", "/v1/model/rollback").expect_error(409)
    old = api.recommend(session="s")

    harness.replace_model(model_files[1].read_bytes())
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: api.send("GET", "/v1/model").expect_ok()["previous"] == old["model"])
    api.rate(old, 0, 5).expect_ok()
    history = [{"item": item, "rating": rating} for item, rating in api.get_history("s")]
    new = api.recommend(session="s")
    assert new["model"] != old["model"]
    assert new["items"] == api.recommend(history=history)["items"]

    assert api.send("POST", "/v1/model/rollback").expect_ok()["model"] == old["model"]
    assert api.recommend()["items"] == old["items"]
    api.rate(new, 0, 1).expect_ok()
    assert [item for item, _ in api.get_history("s")] == get_item_ids(old) + get_item_ids(new)


@pytest.mark.parametrize("corruption", ["empty", "truncated", "one bit", "missing"])
def test_a_corrupt_file_is_rejected_and_the_model_keeps_serving(
    harness: ServerHarness, api: Client, corruption: str
) -> None:
    before = api.recommend(k=90)
    content = bytearray(harness.model.read_bytes())
    middle = len(content) // 2
    content[middle] ^= 1
    harness.model.write_bytes({"truncated": content[:middle], "one bit": content}.get(corruption, b""))
    if corruption == "missing":
        harness.model.unlink()
    api.send("POST", "/v1/model/reload").expect_error(409, harness.model.name)
    after = api.recommend(k=90)
    assert (after["model"], after["items"]) == (before["model"], before["items"])
    assert harness.model.name in harness.get_startup_error("--state", harness.directory / "other")
