"""Compares call times in Python with those in C++, and a new user's top 10 with implicit's.

Usage: PYTHONPATH=build/release/python python bench/python_calls.py MODEL LOG
Build the targets tpgr_python and bench_calls first. MODEL was trained on LOG, a tab-separated file of user,
item and optionally value. Prints one JSON object, in microseconds.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median

# These restrict BLAS to old instructions, which would slow implicit. BLAS reads them when numpy is imported.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

import tpgr

K = 10
SESSIONS = 200  # As in calls.cpp.
BATCH_USERS = 20_000
NEW_USERS = 500

History = list[tuple[int | str, float]]


def measure_microseconds(function: Callable[..., object], *arguments: object, **keywords: object) -> float:
    start = time.perf_counter()
    function(*arguments, **keywords)
    return 1e6 * (time.perf_counter() - start)


def read_log(path: Path) -> pd.DataFrame:
    log = pd.read_csv(path, sep="\t", header=0 if tpgr.inspect(path)["header"] else None).iloc[:, :3]
    log.columns = pd.Index(["user", "item", "value"][: log.shape[1]])
    return log if "value" in log else log.assign(value=1)


def get_histories(rows: pd.DataFrame, count: int) -> list[History]:
    users = rows[rows["user"].isin(rows["user"].unique()[:count])].groupby("user", sort=False)
    return [
        list(zip(history["item"].tolist(), history["value"].tolist(), strict=True)) for _, history in users
    ]


def measure_step_microseconds(model: tpgr.Model, histories: list[History], with_list: bool) -> float:
    def run_session(session: tpgr.Session, history: History) -> None:
        for item, value in history:
            session.feedback(item, value)
            if with_list:
                session.recommend(k=K)

    return sum(measure_microseconds(run_session, model.session(), history) for history in histories) / sum(
        map(len, histories)
    )


def time_python_calls(
    model: tpgr.Model, histories: list[History], histories_path: Path, log: Path
) -> dict[str, float]:
    feedback = measure_step_microseconds(model, histories, False)
    return {
        "feedback": feedback,
        "recommend": measure_step_microseconds(model, histories, True) - feedback,
        "batch": measure_microseconds(model.recommend, histories_path, k=K),
        "evaluate": measure_microseconds(model.evaluate, log, users=2000),
    }


def compare_with_cpp(model: tpgr.Model, rows: pd.DataFrame, paths: argparse.Namespace) -> dict[str, object]:
    """Interleaves the two sides, so that drift in the machine's speed affects both equally."""
    histories = get_histories(rows, SESSIONS)
    python, cpp = [], []
    with tempfile.TemporaryDirectory() as directory:
        histories_path = Path(directory, "histories.tsv")
        rows.to_csv(histories_path, sep="\t", header=False, index=False)
        for _ in range(paths.repetitions):
            cpp.append(
                json.loads(
                    subprocess.check_output([paths.cpp_program, paths.model, histories_path, paths.log])
                )
            )
            python.append(time_python_calls(model, histories, histories_path, paths.log))
    result: dict[str, object] = {}
    for call in python[0]:
        tpgr_time, cpp_time = (
            median(repetition[call] for repetition in repetitions) for repetitions in (python, cpp)
        )
        cost = (
            {"added": tpgr_time - cpp_time}
            if call in ("feedback", "recommend")
            else {"ratio": tpgr_time / cpp_time}
        )
        result[call] = {
            name: round(value, 3) for name, value in {"python": tpgr_time, "cpp": cpp_time, **cost}.items()
        }
    return result


def compare_with_implicit(model: tpgr.Model, log: pd.DataFrame, histories: list[History]) -> dict[str, float]:
    """Each side's history is converted to its own input format before timing."""
    users, _ = pd.factorize(log["user"])
    items, ids = pd.factorize(log["item"])
    likes = sparse.csr_matrix((np.ones(len(log), np.float32), (users, items)))
    rows = []
    for history in histories:
        columns = ids.get_indexer([item for item, _ in history])
        rows.append(
            sparse.csr_matrix((np.ones(len(history), np.float32), columns, [0, len(history)]), (1, len(ids)))
        )
    # 64 factors, as in tpgr. The time of a call does not depend on convergence.
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(factors=64, iterations=2, random_state=0)
        als.fit(likes, show_progress=False)

    def time_als(threads: int) -> float:
        als.num_threads = threads
        with threadpool_limits(threads, "blas"):
            return median(
                measure_microseconds(als.recommend, 0, row, N=K, recalculate_user=True) for row in rows
            )

    def get_top_items(history: History) -> list[object]:
        return [entry.item for entry in model.session(history).recommend(K)]

    als_time = min(time_als(threads) for threads in (1, os.cpu_count() or 1))
    tpgr_time = median(measure_microseconds(get_top_items, history) for history in histories)
    return {
        "tpgr": round(tpgr_time, 1),
        "implicit": round(als_time, 1),
        "speedup": round(als_time / tpgr_time, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("log", type=Path)
    parser.add_argument(
        "--cpp-program", type=Path, default=Path(__file__).parents[1] / "build/release/bench/bench_calls"
    )
    parser.add_argument("--repetitions", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    model = tpgr.load(arguments.model)
    log = read_log(arguments.log)
    chosen = np.random.default_rng(0).permutation(log["user"].unique())[:BATCH_USERS]
    rows = log.set_index("user").loc[chosen].reset_index()
    result = compare_with_cpp(model, rows, arguments)
    result["fresh_top_10"] = compare_with_implicit(model, log, get_histories(rows, NEW_USERS))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
