"""Writes a synthetic log in the format of a product review export.

User ids have 13 or 14 characters and item ids have 10. Both are long-tailed, and the rows are unordered.
Half of a user's rows come from one cluster of items, so that the log has structure to learn.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

BLOCK_ROWS = 1_000_000
NICHE_SIZE = 500
ALPHABET = np.frombuffer(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", np.uint8)
RATINGS = np.array([b"1.0\n", b"2.0\n", b"3.0\n", b"4.0\n", b"5.0\n"])
RATING_PROBABILITIES = [0.08, 0.05, 0.09, 0.2, 0.58]


def sample_long_tail(rng: np.random.Generator, count: int, size: int, power: int) -> NDArray[np.int64]:
    """Samples ranks below `count`. Rank 0 is 130 times as likely as the mean at power 3, and 1,900 at 4."""
    head = 0.05
    quantiles = (rng.uniform(head, 1, size) ** power - head**power) / (1 - head**power)
    return np.minimum((quantiles * count).astype(np.int64), count - 1)


def make_id_cells(
    rng: np.random.Generator, count: int, prefix: bytes, lengths: list[int]
) -> NDArray[np.bytes_]:
    """Returns random ids, each padded with zero bytes and followed by a comma."""
    width = max(lengths)
    cells = ALPHABET[rng.integers(len(ALPHABET), size=(count, width + 1), dtype=np.uint8)]
    cells[:, : len(prefix)] = list(prefix)
    cells[np.arange(width + 1) >= rng.choice(lengths, count)[:, None]] = 0
    cells[:, width] = ord(",")
    return cells.view(f"S{width + 1}")[:, 0]


def write_reviews(directory: Path, rows: int, users: int, items: int) -> Path:
    """Reuses an existing file. A few of the rarest ids are never sampled."""
    path = directory / f"reviews-{rows}-{users}-{items}.csv"
    if path.exists():
        return path
    rng = np.random.default_rng(0)
    user_cells, item_cells = (
        make_id_cells(rng, users, b"A", [13, 14, 14, 14]),
        make_id_cells(rng, items, b"B0", [10]),
    )
    niches = sample_long_tail(rng, items, users, 2)
    directory.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".part").open("wb") as file:
        file.write(b"reviewerID,asin,overall\n")
        for start in range(0, rows, BLOCK_ROWS):
            size = min(BLOCK_ROWS, rows - start)
            user = sample_long_tail(rng, users, size, 3)
            nearby = (niches[user] + sample_long_tail(rng, NICHE_SIZE, size, 2)) % items
            item = np.where(rng.random(size) < 0.5, nearby, sample_long_tail(rng, items, size, 4))
            cells = [user_cells[user], item_cells[item], rng.choice(RATINGS, size, p=RATING_PROBABILITIES)]
            lines = np.hstack([column[:, None].view(np.uint8) for column in cells])
            file.write(lines.tobytes().replace(b"\0", b""))
    return path.with_suffix(".part").rename(path)
