"""The inputs of the timed calls, derived from one log, and a timing function."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

K = 10
BATCH_USERS = 20_000
HISTORY_ROWS = 20
GENRES = 20
WHERE = "genre=g0"
EVAL_USERS = 2000  # As in calls.cpp.
STUDY_METHODS = "fixed-list,popularity,item-knn,gaussian"
Times = dict[str, float]  # Seconds, by the label of a row of the table.


def measure_seconds(function: Callable[[], object], budget: float = 0.3) -> float:
    """Returns the median time of the runs that start within `budget` seconds."""
    samples: list[float] = []
    deadline = time.perf_counter() + budget
    while (start := time.perf_counter()) < deadline or not samples:
        function()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def make_item_table(ids: "pd.Series[str]") -> pd.DataFrame:
    genres = np.random.default_rng(0).integers(GENRES, size=len(ids))
    return pd.DataFrame({"item": ids, "title": "The title of " + ids, "genre": [f"g{n}" for n in genres]})


class Inputs:
    """The log's columns are user, item and value. Each edit changes 1% of the items or rows."""

    def __init__(self, log: Path, directory: Path, decisions: int) -> None:
        self.log, self.directory, self.decisions = log, directory, decisions
        self.model, self.state, self.output = (
            directory / "model.tpgr",
            directory / "state",
            directory / "output",
        )
        self.frame = pd.read_csv(log, sep="," if log.suffix == ".csv" else "\t", engine="pyarrow")
        self.parquet = directory / "log.parquet"
        self.frame.to_parquet(self.parquet)

        rows = self.frame.set_axis(["user", "item", "value"], axis=1)
        ids = pd.Series(rows["item"].unique()).astype(str)
        edited = ids.iloc[::100]
        self.items = self.write("items.csv", make_item_table(ids))
        self.added = self.write("added.csv", make_item_table("9999999" + edited))
        self.removed = self.write("removed.csv", edited.to_frame("item"))
        self.new_rows = self.write("new-rows.csv", self.frame.iloc[::100])

        users = np.random.default_rng(0).permutation(np.asarray(rows["user"].unique()))[:BATCH_USERS]
        self.batch_rows = rows[rows["user"].isin(users)].sort_values("user", kind="stable")
        self.batch = self.write("batch.csv", self.batch_rows)
        history = rows.drop_duplicates("item").head(HISTORY_ROWS).assign(user="one")
        self.history = self.write("history.csv", history)
        self.history_pairs = list(zip(history["item"].astype(str), history["value"].tolist(), strict=True))

    def write(self, name: str, table: pd.DataFrame) -> Path:
        table.to_csv(self.directory / name, index=False)
        return self.directory / name

    def get_edits(self) -> dict[str, Path]:
        return {"add": self.added, "remove": self.removed, "data": self.new_rows}
