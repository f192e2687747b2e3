"""Next-item and date splits in `train`, `eval` and `compare`."""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import tpgr

pytestmark = pytest.mark.filterwarnings("ignore::tpgr.Note")

START_TIME = 1_700_000_000
SECONDS_PER_DAY = 86_400
SPLIT_TIME = START_TIME + 8 * SECONDS_PER_DAY
ITEM_COUNT = 30
# User u starts on day u % 10, and takes one item a day: six consecutive ones, and for odd u the fifth again.
ROWS = [
    (f"u{user}", f"i{(7 * user + offset) % ITEM_COUNT}", START_TIME + (user % 10 + day) * SECONDS_PER_DAY)
    for user in range(60)
    for day, offset in enumerate([0, 1, 2, 3, 4, 5, 4][: 6 + user % 2])
]
QUICK_OPTIONS: Any = {"rounds": 2, "episodes": 8, "steps": 2}


def write_log(path: Path, rows: list[tuple[str, str, int]]) -> Path:
    path.write_text("user,item,timestamp\n" + "".join(f"{user},{item},{time}\n" for user, item, time in rows))
    return path


@pytest.fixture(scope="module")
def log(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_log(tmp_path_factory.mktemp("next_item") / "log.csv", ROWS)


@pytest.fixture(scope="module")
def past_model(log: Path) -> tpgr.Model:
    past = write_log(log.with_name("past.csv"), [row for row in ROWS if row[2] < SPLIT_TIME])
    return tpgr.train(past, **QUICK_OPTIONS)


def test_train_reports_next_items_first_and_eval_excludes_trained_targets(log: Path) -> None:
    model = tpgr.train(log, holdout=0.25, **QUICK_OPTIONS)
    assert model.report is not None
    assert str(model.report).index("transitions") < str(model.report).index("reward ")
    report = model.evaluate(log, split="next-item")
    assert report["held_out"] and report["users"] == model.report["evaluation"]["users"] == 15
    assert "users excluded because the model was trained on their targets: 45" in report["notes"]
    for group, expected in model.report["evaluation"]["next_item"].items():
        for method, estimate in expected["ndcg@20"].items():
            assert report["next_item"][group]["ndcg@20"][method]["mean"] == pytest.approx(estimate["mean"])
    assert report["next_item"]["new"]["mrr@20"]["transitions"]["mean"] == 1
    assert report["next_item"]["repeat"]["mrr@20"]["buy-again"]["mean"] == 0.5


def test_eval_takes_missing_histories_from_the_users_file(
    log: Path, past_model: tpgr.Model, command: Path, tmp_path: Path
) -> None:
    future = write_log(tmp_path / "future.csv", [row for row in ROWS if row[2] >= SPLIT_TIME])
    expected = past_model.evaluate(log, split_date=str(SPLIT_TIME))
    assert expected["held_out"] and list(expected["next_item"]) == ["new", "repeat", "any", "visitor"]
    past_model.save(tmp_path / "model")
    arguments: list[Any] = [
        command,
        "eval",
        tmp_path / "model",
        future,
        "--split-date=2023-11-22 22:13:20",
        "--json",
    ]
    for group, result in json.loads(subprocess.check_output(arguments))["next_item"].items():
        assert result["users"] == expected["next_item"][group]["users"]
        for method, estimate in expected["next_item"][group]["ndcg@20"].items():
            assert result["ndcg@20"][method]["mean"] == pytest.approx(estimate["mean"])

    trained = past_model.evaluate(log.with_name("past.csv"), split="next-item")
    assert not trained["held_out"] and "optimistic" in trained["notes"][-1]


def test_compare_by_date_matches_an_independent_calculation(log: Path) -> None:
    options: Any = {"split_date": str(SPLIT_TIME), "k": 3, "effort": 0.001, "steps": 2}
    study = tpgr.compare(log, **options)
    assert list(study["methods"]) == ["tpgr", "recent-popularity", "buy-again", "transitions", "als"]
    assert study["targets"]["visitor"]["users"] == 12

    # No item repeats before the split, so buy-again lists the history from its end.
    scores = []
    discounts = 1 / np.log2(np.arange(3) + 2)
    for user in {row[0] for row in ROWS}:
        history = [item for name, item, time in ROWS if name == user and time < SPLIT_TIME]
        targets = {item for name, item, time in ROWS if name == user and time >= SPLIT_TIME} & set(history)
        if targets:
            hits = np.array([item in targets for item in history[::-1][:3]])
            ndcg = hits @ discounts / discounts[: len(targets)].sum()
            scores.append((ndcg, hits.any(), np.max(hits / np.arange(1, 4))))
    actual = [study["methods"]["buy-again"][f"repeat_{metric}@3"] for metric in ("ndcg", "hr", "mrr")]
    assert actual == pytest.approx(np.mean(scores, axis=0).tolist())

    single_threaded = tpgr.compare(log, threads=1, **options)
    for name, method in study["methods"].items():
        assert single_threaded["methods"][name]["any_ndcg@3"] == method["any_ndcg@3"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "next-item", "split_date": "2023-11-20"}, "give only one"),
        ({"split_date": "soon"}, "give an ISO date"),
        ({"split_date": "2030-01-01"}, "the log runs from 2023-11-14 22:13:20 to 2023-11-29"),
        ({"split_date": "2020-01-01"}, "give a date with rows before it"),
        ({"split": "next-item", "columns": "time=none"}, "needs a time column"),
    ],
)
def test_invalid_splits_name_the_remedy(
    log: Path, past_model: tpgr.Model, options: Any, message: str
) -> None:
    with pytest.raises(tpgr.InputError, match=message):
        past_model.evaluate(log, **options)
    with pytest.raises(tpgr.InputError, match=message):
        tpgr.compare(log, **options)
