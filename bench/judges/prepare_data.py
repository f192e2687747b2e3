"""Downloads public research data sets, verifies their checksums and converts them for the benchmarks.

Each source is a public git repository. Several licenses forbid redistribution, so do not commit the output.
"""

import argparse
import io
import subprocess
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import sequence_data
from scipy.io import loadmat
from sequence_data import read_blob

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "build/data"


def read_movielens(repository: str) -> np.ndarray:
    import pyreadr

    with tempfile.NamedTemporaryFile(suffix=".rda") as file:
        file.write(read_blob(repository, "data/ml1m.rda", "68eb6ff9469d6a43"))
        file.flush()
        return np.asarray(next(iter(pyreadr.read_r(file.name).values())))


def read_amazon_books(repository: str) -> np.ndarray:
    lines = read_blob(repository, "data/amazon-book/test.txt", "6250754994dd953b").splitlines()
    return np.array([(int(user), int(item)) for user, *items in map(bytes.split, lines) for item in items])


def read_ciao(repository: str) -> np.ndarray:
    content = read_blob(repository, "code/ciao_rating_with_timestamp.mat", "488e9aa5f60e6a52")
    table = next(value for name, value in loadmat(io.BytesIO(content)).items() if not name.startswith("__"))
    return np.asarray(table[:, [0, 1, 3]])


def write_ratings(read: Callable[[str], np.ndarray], repository: str, output: Path) -> None:
    np.savetxt(output.with_suffix(".tsv"), read(repository), fmt="%d", delimiter="\t")


def write_sequences(repository: str, output: Path) -> None:
    sequence_data.write_split(sequence_data.READERS[output.name](repository), output)


def write_movielens_users(repository: str, output: Path) -> None:
    output.mkdir(exist_ok=True)
    archive = zipfile.ZipFile(io.BytesIO(read_blob(repository, "ml-1m.zip", "fc7a3702e343404f")))
    for name in ("ratings.dat", "users.dat"):
        (output / name).write_bytes(archive.read(f"ml-1m/{name}"))


def write_open_bandit(repository: str, output: Path) -> None:
    output.mkdir(exist_ok=True)
    for policy, sha256_prefix in (("bts", "db6d1f7ed2d591ba"), ("random", "ede6d08c6877f99c")):
        content = read_blob(repository, f"obd/{policy}/men/men.csv", sha256_prefix)
        (output / f"men-{policy}.csv").write_bytes(content)


# Maps a data set's name to its GitHub repository and its converter.
DATA_SETS: dict[str, tuple[str, Callable[[str, Path], None]]] = {
    "ml-1m": ("Stat990-033/Timings", partial(write_ratings, read_movielens)),
    "amazon-books": ("gusye1234/LightGCN-PyTorch", partial(write_ratings, read_amazon_books)),
    "ciao": ("vinhqdang/trust_predict_ciao_epinions", partial(write_ratings, read_ciao)),
    "ml-1m-sequence": ("maxzeoo/movie_recommend", write_sequences),
    "ml-1m-users": ("maxzeoo/movie_recommend", write_movielens_users),
    "beauty": ("zhaodong-liu/GRAM", write_sequences),
    "sports": ("zhaodong-liu/GRAM", write_sequences),
    "diginetica": ("CCIIPLab/GCE-GNN", write_sequences),
    "tmall": ("CCIIPLab/GCE-GNN", write_sequences),
    "open-bandit": ("st-tech/zr-obp", write_open_bandit),
}


def clone_repository(name: str, directory: Path) -> Path:
    """Reuses an existing clone. The clone is partial, so git downloads only the files that are read."""
    path = directory / "repositories" / name
    if not path.exists():
        url = f"https://github.com/{name}.git"
        subprocess.run(["git", "clone", "--bare", "--depth=1", "--filter=blob:none", url, path], check=True)
    return path


def main() -> None:
    parser = argparse.ArgumentParser("bench/run data", description=__doc__)
    parser.add_argument("names", nargs="+", choices=DATA_SETS)
    parser.add_argument("--output-directory", type=Path, default=DATA_DIRECTORY, help="default: build/data")
    parser.add_argument("--repository", type=Path, help="a local clone to read instead of downloading")
    args = parser.parse_args()
    args.output_directory.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        repository_name, convert = DATA_SETS[name]
        repository = args.repository or clone_repository(repository_name, args.output_directory)
        convert(str(repository), args.output_directory / name)


if __name__ == "__main__":
    main()
