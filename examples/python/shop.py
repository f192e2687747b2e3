"""Synthetic data of a record shop for the examples. Item 100 * g + n is record n of genre g."""

import random

import pandas as pd

GENRES = ["Blues", "Folk", "Jazz", "Metal"]


def make_catalog() -> pd.DataFrame:
    rows = [(100 * g + n, f"{genre} {n}", genre) for g, genre in enumerate(GENRES) for n in range(20)]
    return pd.DataFrame(rows, columns=["id", "title", "genre"])


def make_ratings() -> pd.DataFrame:
    """Each user rates most records of one genre 5, and a few other records 1."""
    draw = random.Random(1).random
    items = make_catalog()["id"].tolist()
    rows = []
    for user in range(200):
        for item in items:
            is_preferred = item // 100 == user % len(GENRES)
            if draw() < (0.7 if is_preferred else 0.05):
                rows.append((user, item, 5 if is_preferred else 1))
    return pd.DataFrame(rows, columns=["user", "item", "rating"])
