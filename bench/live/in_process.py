"""Runs tpgr under the same conditions as Vowpal Wabbit: in Python, with no HTTP and no durable log."""

import time
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from traffic import STEPS

import tpgr

EXPLORE = 0.2
SESSIONS_PER_UPDATE = 2500
COLUMNS = ["session", "item", "rating", "propensity"]


def run_sessions(
    initial_model: Path, sessions: Sequence[dict[int, float]], output_model: Path
) -> dict[str, float]:
    """Runs `sessions` (item to rating) on one thread. The returned time includes the model updates."""
    model = tpgr.load(initial_model)
    start_time = time.perf_counter()
    for first in range(0, len(sessions), SESSIONS_PER_UPDATE):
        rows = []
        for index, user in enumerate(sessions[first : first + SESSIONS_PER_UPDATE]):
            session = model.session(seed=first + index)
            for _ in range(STEPS):
                best = session.recommend(k=1, explore=EXPLORE)[0]
                rating = user.get(int(best.item))
                session.feedback(best.item, rating)
                rows.append((index, best.item, rating, best.probability))
        model = model.update(log=pd.DataFrame(rows, columns=COLUMNS), threads=1, progress=False)
    seconds = time.perf_counter() - start_time
    model.save(output_model)
    return {"decisions": len(sessions) * STEPS, "seconds": seconds}
