"""Progress, Ctrl-C, threads and fork."""

import multiprocessing
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

import tpgr

UNBOUNDED_OPTIONS: Any = {"preset": "paper", "episodes": 10**12, "steps": 80}


def test_progress_is_printed_only_on_request(
    ratings: Path, quick: Any, capsys: pytest.CaptureFixture[str]
) -> None:
    tpgr.train(ratings, **quick)
    assert capsys.readouterr() == ("", "")
    tpgr.train(ratings, progress=True, **quick)
    captured = capsys.readouterr()
    assert captured.out == "" and "3600 rows" in captured.err and "(best " in captured.err


def test_a_callback_can_fail_or_stop(ratings: Path, model: tpgr.Model) -> None:
    def raise_key_error(progress: tpgr.Progress) -> None:
        raise KeyError(progress.stage)

    def stop_after_validation(progress: tpgr.Progress) -> None:
        if progress.validation is not None:
            raise StopIteration

    with pytest.raises(KeyError):
        tpgr.train(ratings, progress=raise_key_error, threads=1)
    with pytest.raises(KeyError):
        model.update(data=ratings, progress=raise_key_error)
    with pytest.raises(KeyError):
        tpgr.compare(ratings, progress=raise_key_error)
    report = tpgr.train(ratings, progress=stop_after_validation, **UNBOUNDED_OPTIONS).report
    assert report is not None and report["stopped"] == "interrupted"


@pytest.fixture(scope="module")
def large_log(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("large") / "log.csv"
    path.write_text("user,item,rating\n" + "".join(f"c{n // 2},i{n % 89},5\n" for n in range(300_000)))
    return path


@pytest.mark.parametrize("name", ["train", "update", "evaluate", "recommend", "compare"])
def test_sigint_raises_keyboard_interrupt(
    name: str, model: tpgr.Model, ratings: Path, large_log: Path
) -> None:
    calls: dict[str, Callable[[], object]] = {
        "train": lambda: tpgr.train(ratings, **UNBOUNDED_OPTIONS),
        "update": lambda: model.update(data=large_log, threads=1),
        "evaluate": lambda: model.evaluate(large_log, users=10**6),
        "recommend": lambda: model.recommend(large_log, k=80, explore=1),
        "compare": lambda: tpgr.compare(ratings, seeds=100),
    }
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            calls[name]()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert len(model.recommend(ratings)["item"]) == 1200


def test_an_interrupted_training_resumes(
    ratings: Path, titles: Path, quick: Any, model: tpgr.Model, tmp_path: Path
) -> None:
    def interrupt(progress: tpgr.Progress) -> None:
        if progress.episodes > 0:
            raise KeyboardInterrupt

    checkpoint = tmp_path / "checkpoint"
    with pytest.raises(KeyboardInterrupt):
        tpgr.train(ratings, items=titles, checkpoint=checkpoint, progress=interrupt, **quick)
    resumed = tpgr.train(ratings, items=titles, checkpoint=checkpoint, **quick)
    assert resumed.report is not None and resumed.report["resumed"] and not checkpoint.exists()
    assert serialize_model(resumed) == serialize_model(model)


def serialize_model(model: tpgr.Model) -> bytes:
    return model._native.to_bytes()


def test_threads_and_forked_children_train_the_same_model(
    ratings: Path, titles: Path, quick: Any, model: tpgr.Model
) -> None:
    options = {"items": titles, "threads": 2, **quick}
    with ThreadPoolExecutor(2) as threads:
        futures = [threads.submit(tpgr.train, ratings, **options) for _ in range(2)]
        with multiprocessing.get_context("fork").Pool(1) as children:
            assert serialize_model(
                children.apply_async(tpgr.train, [ratings], options).get(60)
            ) == serialize_model(model)
        assert [serialize_model(future.result()) for future in futures] == [serialize_model(model)] * 2


def test_python_exits_cleanly_while_daemon_threads_are_in_calls(model: tpgr.Model, ratings: Path) -> None:
    script = """
import pickle, sys, threading, time, tpgr
model = pickle.load(sys.stdin.buffer)
def serve():
    while True:
        model.recommend()
def train(pause):
    tpgr.train(sys.argv[1], progress=lambda _: pause and time.sleep(pause))
class Slow:
    def fit(self, *_):
        time.sleep(0.15)
    reset = observe = choose = fit
def compare():
    tpgr.compare(sys.argv[1], methods=["random"], policies={"slow": Slow()}, progress=False)
for target, arguments in [(serve, []), (train, [0]), (train, [0.15]), (compare, [])]:
    threading.Thread(target=target, args=arguments, daemon=True).start()
class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)
sys.modules["slow_exit"] = SlowExit()
time.sleep(0.1)
"""
    result = subprocess.run(
        [sys.executable, "-c", script, ratings], input=pickle.dumps(model), capture_output=True
    )
    assert (result.returncode, result.stderr) == (0, b"")
