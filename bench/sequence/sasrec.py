"""Compares tpgr's training time and request latency with those of SASRec in PyTorch, on the same cores.

DATA_DIRECTORY is a time-ordered set from `bench/run data`. A request is the last event of a test user's
history and a top 20. SASRec encodes the latest 200 items again, and its latency is the lower of one thread
and all threads. tpgr runs on one thread, in a Python session that already holds the earlier events.

Prints one JSON object. Each speedup is SASRec's time divided by tpgr's: one epoch against the whole
`tpgr train`, and the median request against the median request.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from next_item import LIST_LENGTH, Task, compute_metrics, load_task, train_tpgr
from transformer import LEARNING_RATE, MAX_LENGTH, SASRec, recommend_items, train_epoch

import tpgr

MAX_TARGETS = 100_000
REQUESTS_PER_BLOCK = 100


def train_sasrec(model: SASRec, task: Task, epoch_count: int) -> float:
    """Returns the median time of an epoch, in seconds."""
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    durations = []
    for epoch in range(1, epoch_count + 1):
        start_time = time.perf_counter()
        loss = train_epoch(model, optimizer, task.train_sequences)
        durations.append(time.perf_counter() - start_time)
        print(f"SASRec epoch {epoch}: loss {loss:.4f}, {durations[-1]:.1f} s", file=sys.stderr)
    return statistics.median(durations)


def select_histories(task: Task, request_count: int) -> list[np.ndarray]:
    """Samples test histories. Removes items without training rows, because `feedback` rejects them."""
    is_known = np.bincount(np.concatenate(task.train_sequences), minlength=task.item_count) > 0
    indices = np.random.default_rng(0).permutation(len(task.histories))[:request_count]
    histories = (task.histories[index] for index in indices)
    return [history[is_known[history]] for history in histories if is_known[history].any()]


def time_sasrec_requests(
    model: SASRec, histories: list[np.ndarray], allow_repeats: bool, thread_count: int
) -> list[float]:
    torch.set_num_threads(thread_count)
    durations = []
    for history in histories:
        start_time = time.perf_counter()
        recommend_items(model, history, LIST_LENGTH, allow_repeats)
        durations.append(time.perf_counter() - start_time)
    return durations


def time_tpgr_requests(model: tpgr.Model, histories: list[np.ndarray], allow_repeats: bool) -> list[float]:
    durations = []
    for history in histories:
        *earlier_items, new_item = map(str, history.tolist())
        session = model.session(earlier_items)
        # The previous request, so that work deferred while replaying the history is not timed.
        session.recommend(LIST_LENGTH, repeats=allow_repeats)
        start_time = time.perf_counter()
        session.feedback(new_item, 1)
        session.recommend(LIST_LENGTH, repeats=allow_repeats)
        durations.append(time.perf_counter() - start_time)
    return durations


def compare_latency(
    model: SASRec, tpgr_model: tpgr.Model, histories: list[np.ndarray], allow_repeats: bool
) -> dict[str, float]:
    """Alternates between the models, because the speed of a shared machine drifts within seconds."""
    tpgr_durations: list[float] = []
    sasrec_durations: dict[int, list[float]] = {count: [] for count in (torch.get_num_threads(), 1)}
    for first in range(0, len(histories), REQUESTS_PER_BLOCK):
        block = histories[first : first + REQUESTS_PER_BLOCK]
        for count, durations in sasrec_durations.items():
            durations += time_sasrec_requests(model, block, allow_repeats, count)
        tpgr_durations += time_tpgr_requests(tpgr_model, block, allow_repeats)
    sasrec_latency, thread_count = min(
        (statistics.median(durations), count) for count, durations in sasrec_durations.items()
    )
    tpgr_latency = statistics.median(tpgr_durations)
    return {
        "requests": len(histories),
        "sasrec_request_threads": thread_count,
        "sasrec_request_p50_us": round(1e6 * sasrec_latency, 1),
        "tpgr_request_p50_us": round(1e6 * tpgr_latency, 1),
        "request_speedup": round(sasrec_latency / tpgr_latency, 1),
    }


def evaluate_sasrec(model: SASRec, task: Task) -> dict[str, float]:
    lists = [recommend_items(model, history, LIST_LENGTH, task.is_session_set) for history in task.histories]
    return compute_metrics(np.array(lists), task.targets)


def compare_speed(
    model: SASRec, task: Task, epoch_seconds: float, args: argparse.Namespace
) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as directory_name:
        train_seconds = train_tpgr(task, args.tpgr, [], Path(directory_name))
        tpgr_model = tpgr.load(Path(directory_name) / "model.tpgr")
    histories = select_histories(task, args.requests)
    return {
        "tpgr_train_seconds": round(train_seconds, 2),
        "training_speedup": round(epoch_seconds / train_seconds, 2),
        **compare_latency(model, tpgr_model, histories, task.is_session_set),
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--tpgr", default="tpgr", help="the command that trains; '' runs only SASRec")
    parser.add_argument("--epochs", type=int, default=1, help="SASRec's epochs before its evaluation")
    parser.add_argument("--requests", type=int, default=2000, help="maximum number of timed requests")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="cuda runs only SASRec")
    args = parser.parse_args()
    if min(args.epochs, args.requests) < 1:
        parser.error(f"--epochs ({args.epochs}) and --requests ({args.requests}) must be at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    task = load_task(args.data_directory, MAX_TARGETS)
    torch.manual_seed(0)
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    model = SASRec(task.item_count).to(args.device)
    epoch_seconds = train_sasrec(model, task, args.epochs)
    report: dict[str, object] = {
        "torch": torch.__version__,
        "device": args.device,
        "threads": torch.get_num_threads(),
        "sasrec_epochs": args.epochs,
        "sasrec_epoch_targets": sum(min(len(sequence) - 1, MAX_LENGTH) for sequence in task.train_sequences),
        "sasrec_epoch_seconds": round(epoch_seconds, 2),
    }
    with torch.inference_mode():
        if args.tpgr and args.device == "cpu":
            report |= compare_speed(model, task, epoch_seconds, args)
        report["sasrec_quality"] = evaluate_sasrec(model, task)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
