"""A request's context, through a real server and its stores."""

import csv
import io
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from serving.client import Client, get_item_ids
from serving.fixtures import ServerHarness
from serving.learning import get_learner_metric, get_model_checksum, start_learner
from serving.processes import wait_until

import tpgr

pytestmark = pytest.mark.filterwarnings("ignore::tpgr.Note")

COUNTRIES = ("DE", "JP", "49")


@pytest.fixture(scope="module")
def country_model(command: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Users like the items of their country, such as `DE-3`. The key `member` has no effect."""
    random = np.random.default_rng(1)
    data = tmp_path_factory.mktemp("context") / "ratings.csv"
    rows = (
        f"u{user},{origin}-{index},{5 if origin == country else 1},{country},{user % 2}\n"
        for user, country in enumerate(COUNTRIES * 80)
        for origin in COUNTRIES
        for index in range(8)
        if random.random() < (0.6 if origin == country else 0.1)
    )
    data.write_text("user,item,rating,country,member\n" + "".join(rows))
    options = [
        "--context-columns=country,member",
        "--rounds=2",
        "--episodes=16",
        "--steps=4",
        "--dimensions=16",
        "--beam=2",
    ]
    subprocess.run([command, "train", data, "-o", data.with_name("model.tpgr"), *options], check=True)
    return data.with_name("model.tpgr")


@pytest.fixture(autouse=True)
def serve_country_model(harness: ServerHarness, country_model: Path) -> None:
    shutil.copy(country_model, harness.model)


def get_origins(items: list[str]) -> set[str]:
    return {item.partition("-")[0] for item in items}


def get_state_address(harness: ServerHarness) -> str:
    return harness.redis.url if harness.redis else f"{harness.model}.state"


def test_the_context_decides_the_first_list_of_its_request_alone(api: Client) -> None:
    default_items = api.recommend_ids(k=3)
    for country in COUNTRIES:
        assert get_origins(api.recommend_ids(k=3, context={"country": country})) == {country}
        assert get_origins(api.recommend_ids(k=3, history=[], context={"country": country})) == {country}
        assert api.recommend_ids(k=3) == default_items
    for number in (49, 49.0):
        assert get_origins(api.recommend_ids(k=3, context={"country": number, "member": True})) == {"49"}
    for missing in (None, {}, {"country": None}, {"country": ""}, {"country": "unseen"}):
        assert api.recommend_ids(k=3, context=missing) == default_items

    calls = [{"recommend": {"k": 3, "context": {key: "JP"}}} for key in ("country", "city", "member")]
    replies = api.post("batch", calls=calls).expect_ok()["replies"]
    assert get_origins(get_item_ids(replies[0])) == {"JP"}
    assert replies[1]["status"] == 409
    assert get_item_ids(replies[2]) == default_items


def test_invalid_contexts_are_rejected_and_not_logged(harness: ServerHarness) -> None:
    server = harness.start_server()
    api = server.connect()
    assert api.send("GET", "/v1/model").expect_ok()["context_keys"] == ["country", "member"]
    api.post("recommend", context={"city": None}).expect_error(409, "country, member")
    for context, cause in [
        ("country=DE", "an object"),
        ({"country": ["DE"]}, "a string, a number"),
        ({"country": "x" * 1025}, "1024 characters"),
        ({"": "DE"}, "a key of context"),
        (dict.fromkeys(range(129), "x"), "128 keys"),
    ]:
        api.post("recommend", context=context).expect_error(400, cause)
    api.send("POST", "/v1/recommend", b'{"context": {"member": 1, "member": 0}}').expect_error(400, "twice")
    server.stop()
    assert harness.read_records("decision") == []


def test_contexts_survive_a_restart_an_export_and_a_model_change(
    any_store_harness: ServerHarness, model_files: list[Path]
) -> None:
    harness = any_store_harness
    formula = '=1+"é";\n@\0'
    server = harness.start_server(explore=0.5)
    for _ in range(2):
        calls = [
            {"recommend": {"session": f"s{user}", "k": 2, "context": {"country": country}}}
            for user, country in enumerate((*COUNTRIES, formula) * 10)
        ]
        assert server.connect().post("batch", calls=calls).expect_ok()["failed"] == 0
        server.stop()
        server.start()
    api = server.connect()
    api.recommend(session="plain", k=1)
    api.recommend(session="typed", k=1, context={"country": 2.50, "member": False})
    api.recommend(session="erased", context={"country": "private"})
    api.send("DELETE", "/v1/sessions/erased").expect_ok()
    harness.replace_model(model_files[0].read_bytes())
    assert "context_keys" not in api.send("POST", "/v1/model/reload").expect_ok()
    api.post("recommend", session="s0", context={"country": "DE"}).expect_error(409, "no context keys")
    api.send("POST", "/v1/model/rollback").expect_ok()
    server.stop()

    expected = [{"country": country} for country in (*COUNTRIES, formula)] * 20
    expected += [None, {"country": "2.5", "member": "false"}]
    stored = [record.get("context") for record in harness.read_records("decision")]
    assert sorted(stored, key=str) == sorted(expected, key=str)

    export = subprocess.check_output(
        [harness.command, "log", get_state_address(harness), "--wait=0"], text=True
    )
    cells = [row["request"] for row in csv.DictReader(io.StringIO(export)) if row["position"] == "1"]
    exported = [json.loads(cell)["context"] if cell else None for cell in cells]
    assert sorted(exported, key=str) == sorted(expected, key=str)


def test_replayed_weights_are_one_after_a_restart(any_store_harness: ServerHarness) -> None:
    harness = any_store_harness
    server = harness.start_server(explore=0.5)
    for countries in (COUNTRIES * 12, COUNTRIES[::-1] * 12):
        api = server.connect()
        for user, country in enumerate(countries):
            api.rate(api.recommend(session=f"s{user}", k=2, context={"country": country}), 0, 5).expect_ok()
        server.stop()
        server.start()
    report = tpgr.load(harness.model).evaluate(log=get_state_address(harness), wait=0, explore=0.5)
    assert report["steps"] == 144
    assert report["effective_sample_size"] == pytest.approx(144)
    assert report["mean_weight"] == pytest.approx(1)


def test_a_promoted_model_still_uses_the_context(harness: ServerHarness) -> None:
    server = start_learner(harness)
    api = server.connect()
    random = np.random.default_rng(2)
    wait_until(lambda: get_learner_metric(api, "batch_items"))
    while not api.send("GET", "/v1/promotions").expect_ok()["changes"]:
        before, batch_size = (
            get_learner_metric(api, "items_total"),
            int(get_learner_metric(api, "batch_items")),
        )
        assert before < 20_000, "".join(server.output)
        for first in range(0, batch_size, 300):
            countries = random.choice(COUNTRIES, min(300, batch_size - first)).tolist()
            calls = [{"recommend": {"k": 1, "context": {"country": country}}} for country in countries]
            slates = api.post("batch", calls=calls).expect_ok()["replies"]
            feedback = [
                {"decision": slate["decision"], "item": item, "rating": 5 if item.startswith(country) else 1}
                for country, slate in zip(countries, slates, strict=True)
                for item in get_item_ids(slate)
            ]
            api.post("batch", calls=[{"feedback": fields} for fields in feedback]).expect_ok()
        wait_until(lambda total=before + batch_size: get_learner_metric(api, "items_total") == total)
    promoted = get_model_checksum(server)
    server.stop()
    api = harness.start_server(explore=0).connect()
    assert api.recommend()["model"] == promoted
    for country in COUNTRIES:
        assert get_origins(api.recommend_ids(k=3, context={"country": country})) == {country}
