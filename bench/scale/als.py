"""Times implicit's ALS, with retrieval from an hnswlib index or by a full scan."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import hnswlib
import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from logs import K, Rows, Task
from numpy.typing import NDArray
from scipy import sparse
from threadpoolctl import threadpool_limits
from tpgr_cli import Timing

CONFIDENCE = 40  # The confidence weight of a positive in Hu, Koren and Volinsky 2008.
TARGET_RECALL = 0.9


@dataclass(frozen=True)
class Result:
    fit_seconds: float
    index_seconds: float
    recall: float
    query: Timing
    scan: Timing


def make_csr_matrix(rows: Rows, item_count: int) -> Any:
    users, user_indices = np.unique(rows[:, 0], return_inverse=True)
    return sparse.csr_matrix(
        (np.ones(len(rows), np.float32), (user_indices, rows[:, 1])), (len(users), item_count)
    )


def measure_latency(
    function: Callable[[NDArray[np.float32]], object], queries: NDArray[np.float32]
) -> Timing:
    samples = []
    for query in queries:
        start = time.perf_counter()
        function(query)
        samples.append(1e6 * (time.perf_counter() - start))
    p50, p99 = np.quantile(samples, [0.5, 0.99])
    return {"mean": float(np.mean(samples)), "p50": p50, "p99": p99}


def measure_als(task: Task) -> Result:
    item_count = int(task.train[:, 1].max()) + 1
    train = make_csr_matrix(task.train, item_count)
    with threadpool_limits(1, "blas"):  # implicit has its own threads, and recommends single-threaded BLAS.
        model = AlternatingLeastSquares(factors=64, iterations=15, alpha=CONFIDENCE, random_state=0)
        start = time.perf_counter()
        model.fit(train, show_progress=False)
        fit_end = time.perf_counter()
        vectors = model.item_factors
        # With inner product, recall saturates near 0.3 on these vectors for every ef.
        index = hnswlib.Index("cosine", 64)
        index.init_index(item_count, M=16, ef_construction=200)
        index.add_items(vectors)
        index_end = time.perf_counter()

        history = make_csr_matrix(task.history, item_count)
        queries = model.recalculate_user(np.arange(history.shape[0]), history)

        def scan(query: NDArray[np.float32]) -> Any:
            return np.argpartition(vectors @ query, -K)[-K:]

        sample = queries[:200]
        norms = np.linalg.norm(vectors, axis=1) + 1e-30
        exact = [set(np.argpartition(vectors @ query / norms, -K)[-K:].tolist()) for query in sample]
        for ef in (round(K * 1.2**step) for step in range(30)):
            index.set_ef(ef)
            found = index.knn_query(sample, K)[0].tolist()
            recall = float(
                np.mean(
                    [
                        len(expected.intersection(actual)) / K
                        for expected, actual in zip(exact, found, strict=True)
                    ]
                )
            )
            if recall >= TARGET_RECALL:
                break
        query_time = measure_latency(lambda query: index.knn_query(query, K, num_threads=1), queries)

        return Result(
            fit_end - start, index_end - fit_end, recall, query_time, measure_latency(scan, sample[:50])
        )
