"""The options of each call, for type checkers. tests/python/test_keywords.py writes this file."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypedDict

from ._types import Table, Where


class ReadKeywords(TypedDict, total=False):
    feedback: Literal["auto", "ratings", "likes", "counts"]
    scale: str | tuple[float, float]
    events: str | Mapping[str, float]
    unrated: str | float
    columns: str | Mapping[str, str | int | None]
    header: Literal["auto", "yes", "no"]
    decimal: Literal["auto", "point", "comma"]
    time_format: str
    skip_bad_rows: bool
    encoding: str
    layout: Literal["auto", "rows", "sequences", "baskets", "matrix"]
    item_columns: str | Mapping[str, str | int | None]


class TrainKeywords(ReadKeywords, total=False):
    preset: Literal["default", "paper"]
    seed: int
    threads: int
    alpha: float
    simulator: Literal["paper", "tiring"]
    steps: int
    page: int
    topics: int
    topic_window: int
    topic_limit: int
    patience: int
    holdout: float
    time_limit: float
    forget_rows: bool
    depth: int
    tree_vectors: Literal["auto", "rating", "mf", "vae"]
    tree_split: Literal["auto", "pca", "kmeans", "random"]
    vectors: Table
    tree: Table
    beam: int
    rounds: int
    episodes: int
    discount: float
    learning_rate: float
    without: Literal[
        "nothing", "votes", "residuals", "kalman", "taste", "ranker", "node-learning", "policy-gradient"
    ]
    force: bool


class RecommendKeywords(ReadKeywords, total=False):
    k: int
    exclude: Table
    only: Table
    where: Where
    repeats: bool
    explore: float
    seed: int
    threads: int


class EvaluateKeywords(ReadKeywords, total=False):
    users: int
    k: int
    split: Literal["random", "time"]
    threads: int


class EstimateKeywords(EvaluateKeywords, total=False):
    log: Table
    wait: float
    explore: float


class UpdateKeywords(ReadKeywords, total=False):
    add: Table
    remove: Table
    data: Table
    vectors: Table
    log: Table
    wait: float
    discount: float
    weight_cap: float
    threads: int
    force: bool


class CompareKeywords(ReadKeywords, total=False):
    methods: str | Iterable[str]
    alpha: float | Iterable[float]
    seed: int
    seeds: int
    effort: float
    sweeps: str | Iterable[str]
    test: Table
    split_seed: int
    users: int
    split: Literal["random", "time"]
    simulator: Literal["paper", "tiring"]
    steps: int
    page: int
    topics: int
    topic_window: int
    topic_limit: int
    patience: int
    threads: int
    items: Table


class PolicyKeywords(TypedDict, total=False):
    seed: int
    threads: int
    episodes: int
    batch: int
    steps: int
    patience: int
    time_limit: float
    discount: float
    entropy: float
    learning_rate: float
    depth: int
    tree_split: Literal["auto", "pca", "kmeans", "random"]
