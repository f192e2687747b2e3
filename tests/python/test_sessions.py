import copy
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import tpgr


def get_genres(entries: list[tpgr.Recommendation]) -> set[int]:
    return {int(entry.item[1:]) % 3 for entry in entries}


def test_feedback_changes_the_recommendations(model: tpgr.Model) -> None:
    session = model.session()
    for item, rating in [("i1", 5), ("i4", np.float32(5)), ("i0", 1), ("i2", None)]:
        session.feedback(item, rating)  # type: ignore[arg-type]
    best = session.recommend(k=5)
    assert get_genres(best[:3]) == {1}
    assert get_genres(model.session(["i0", "i3"]).recommend(3)) == {0}
    assert (best[0].title, best[0].probability) == (f"Song {best[0].item[1:]}", 1)
    assert best[0].score >= best[1].score
    assert len(session.recommend(1000)) == 86 and len(session.recommend(1000, repeats=True)) == 90
    assert session.history == [("i1", 5), ("i4", 5), ("i0", 1), ("i2", None)]


def test_every_form_of_history_agrees_with_the_batch(model: tpgr.Model, tmp_path: Path) -> None:
    (path := tmp_path / "history.csv").write_text("user,item,rating\nann,i2,5\nann,i5,5\n")
    expected = model.recommend(path)["item"].tolist()
    forms: list[Any] = [
        ["i2", "i5"],
        np.array(["i2", "i5"]),
        {"i2": 5, "i5": 5},
        iter([("i2", 5), ["i5", 5]]),
    ]
    for history in forms:
        assert [entry.item for entry in model.session(history).recommend()] == expected
    with pytest.warns(tpgr.Note, match="unknown to the model: 1"):
        assert model.session([("gone", 5), ("i2", np.nan)]).history == [("i2", None)]


def test_filters_restrict_items_and_belong_to_one_model(model: tpgr.Model, tmp_path: Path) -> None:
    (path := tmp_path / "exclude.txt").write_text("i0\ni1\n")
    item_filter = model.filter(where={"genre": ["jazz", "folk"]}, exclude=path)
    assert item_filter.eligible_items == 59
    session = model.session(["i1"])
    assert get_genres(session.recommend(90, filter=item_filter)) == {0, 2}
    assert get_genres(session.recommend(where="genre=folk")) == {2}
    unpickled_session, unpickled_filter = pickle.loads(pickle.dumps((session, item_filter)))
    assert unpickled_session.recommend(filter=unpickled_filter) == session.recommend(filter=item_filter)
    with pytest.raises(tpgr.InputError, match="another model"):
        unpickled_session.recommend(filter=item_filter)


def test_a_pickled_session_keeps_its_random_state(model: tpgr.Model) -> None:
    session = model.session({"i1": 5, "i3": None})
    first = session.recommend(explore=1)
    clones = [pickle.loads(pickle.dumps(session)), copy.copy(session)]
    second = session.recommend(explore=1)
    assert second != first and all(0 < entry.probability < 1 for entry in second)
    assert [clone.recommend(explore=1) for clone in clones] == [second, second]
    assert pickle.loads(pickle.dumps(second)) == second


def get_sequence(session: tpgr.Session) -> list[Any]:
    return [row[:3] for row in session._native.get_state()[2]]


def test_every_form_of_time_is_equivalent(model: tpgr.Model) -> None:
    seconds = 1706659200
    forms: list[Any] = [seconds, np.float64(seconds), "2024-01-31T01:00:00+01:00", date(2024, 1, 31)]
    forms += [datetime(2024, 1, 31, tzinfo=UTC), np.datetime64("2024-01-31", "ns")]
    expected = [entry.item for entry in model.session([("i1", 5, seconds)]).recommend(time=seconds)]
    for time in forms:
        session = model.session([("i1", 5, time)])
        assert [entry.item for entry in session.recommend(time=time)] == expected
        history = {"user": ["u"], "item": ["i1"], "rating": [5], "time": [seconds]}
        assert model.recommend(history, time=time)["item"].tolist() == expected
        session.feedback("i2", 1, time=time)
        assert get_sequence(session) == [("i1", 5, seconds), ("i2", 1, seconds)]
    invalid_times: list[Any] = [np.nan, np.inf, "yesterday", np.datetime64("NaT", "s")]
    for time in invalid_times:
        with pytest.raises(tpgr.InputError, match="not a Unix time"):
            session.feedback("i3", 5, time=time)
        for recommend in (session.recommend, model.recommend):
            with pytest.raises(tpgr.InputError, match="not a Unix time"):
                recommend(time=time)
    assert len(session.history) == 2


def test_a_pickled_session_keeps_its_repeats_and_times(model: tpgr.Model) -> None:
    session = model.session([("i1", 2, 10.5), ("i3", None), ("i1", None, 30), ("i1", 5, 40)])
    for clone in (session, pickle.loads(pickle.dumps(session)), copy.copy(session)):
        assert get_sequence(clone) == [("i1", 5, 10.5), ("i3", None, None), ("i1", None, 30)]
        assert clone.history == [("i1", 5), ("i3", None)]


def test_a_pickled_model_is_verified_and_its_recommendations_outlive_it(model: tpgr.Model) -> None:
    pickled = bytearray(pickle.dumps(model))
    clone = pickle.loads(pickled)
    assert str(clone.report) == str(model.report) and clone.report == model.report
    best = clone.session().recommend()
    del clone
    gc.collect()
    assert best == model.session().recommend()
    pickled[len(pickled) // 2] ^= 1
    with pytest.raises(tpgr.InputError, match="damaged"):
        pickle.loads(pickled)


def test_threads_share_a_session(model: tpgr.Model) -> None:
    session = model.session()

    def step(item: int) -> None:
        session.feedback(f"i{item}", 5)
        assert f"i{item}" not in [entry.item for entry in session.recommend(90, explore=0.5)]
        assert len(model.recommend(k=4)["item"]) == 4

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(step, range(80)))
    assert session.recommend() == model.session(session.history).recommend()
    assert len(session.history) == 80


def test_invalid_calls_leave_the_session_unchanged(model: tpgr.Model) -> None:
    session: Any = model.session()
    for item, rating in [("gone", 5), ("i1", 99), ("i1", float("nan")), ("\udce9", 5), (10**30, 5)]:
        with pytest.raises(tpgr.InputError):
            session.feedback(item, rating)
    for arguments in [(None, 5), (1.5, 5), ("i1", "5")]:
        with pytest.raises(TypeError, match="has type"):
            session.feedback(*arguments)
    for options in [{"k": -1}, {"explore": 2}, {"where": "colour=red"}]:
        with pytest.raises(tpgr.InputError):
            session.recommend(**options)
    for history in ["i1", np.ones((2, 2))]:
        with pytest.raises(TypeError, match="list of ids"):
            model.session(history)
    assert session.history == [] and session.recommend() == model.session().recommend()
