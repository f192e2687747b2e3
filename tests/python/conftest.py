import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pytest

import tpgr

if TYPE_CHECKING:
    from tpgr._keywords import TrainKeywords

pytest_plugins = ["serving.fixtures", "serving.faults"]

GENRES = ("jazz", "metal", "folk")


@pytest.fixture(scope="session")
def command() -> Path:
    """The `tpgr` command of the build whose module is being tested, unless TPGR_COMMAND overrides it."""
    return Path(os.environ.get("TPGR_COMMAND") or Path(os.path.abspath(tpgr.__file__)).parents[2] / "tpgr")


@pytest.fixture(scope="session")
def ratings(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Each of 120 users rates one genre 5 and the others 1. Item `i7` has the genre 7 % 3."""
    random = np.random.default_rng(1)
    path = tmp_path_factory.mktemp("core") / "ratings.csv"
    rows = (
        f"u{user},i{item},{5 if item % 3 == user % 3 else 1}\n"
        for user in range(120)
        for item in random.choice(90, 30, replace=False)
    )
    path.write_text("user,item,rating\n" + "".join(rows))
    return path


@pytest.fixture(scope="session")
def titles(ratings: Path) -> Path:
    path = ratings.with_name("titles.csv")
    path.write_text("item,title,genre\n" + "".join(f"i{n},Song {n},{GENRES[n % 3]}\n" for n in range(90)))
    return path


@pytest.fixture(scope="session")
def quick() -> "TrainKeywords":
    return {"rounds": 20, "episodes": 64, "steps": 8, "seed": 3}


@pytest.fixture(scope="session")
def model(ratings: Path, titles: Path, quick: "TrainKeywords") -> tpgr.Model:
    return tpgr.train(ratings, items=titles, **quick)
