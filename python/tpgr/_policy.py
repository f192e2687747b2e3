"""The interface for user-defined methods in `compare`."""

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from . import _core


class TrainingRows(NamedTuple):
    """The training users' interactions as parallel arrays. Each user's rows are contiguous and in order.

    Attributes:
        item_ids: The id of each item index.
        users: The user index of each interaction.
        items: The item index of each interaction.
        rewards: The reward of each interaction, in [-1, 1]. A reward above 0 is a like.
    """

    item_ids: list[Any]
    users: NDArray[np.uint32]
    items: NDArray[np.uint32]
    rewards: NDArray[np.float32]


class Policy(Protocol):
    """A recommendation method for `compare`. It serves one user at a time, and items are indices."""

    def fit(self, rows: TrainingRows, seed: int, /) -> object:
        """Trains the policy. `compare` calls it once for each seed.

        Args:
            rows: The training users' interactions.
            seed: Seed for the policy's random choices.
        """

    def reset(self) -> object:
        """Starts a session with a new user."""

    def observe(self, item: int, reward: float | None, /) -> object:
        """Records the current user's feedback.

        Args:
            item: Index of the item that was shown.
            reward: A reward in [-1, 1], or None if the user did not react.
        """

    def choose(self, k: int, /) -> Iterable[SupportsIndex]:
        """Chooses the next items to show.

        Args:
            k: Number of items to return.

        Returns:
            Exactly `k` distinct item indices, best first, that were not passed to `observe` for this user.
        """


class PolicyAdapter:
    """Adapts a Policy to the binding, which calls its four methods by name."""

    def __init__(self, name: str, policy: Policy) -> None:
        for method in ("fit", "reset", "observe", "choose"):
            if not callable(getattr(policy, method, None)):
                raise TypeError(f"policy {name!r} has no method {method}; see tpgr.Policy")
        self._policy = policy
        self.reset = policy.reset
        self.observe = policy.observe

    def fit(self, item_ids: list[Any], users: Any, items: Any, rewards: Any, seed: int) -> None:
        self._policy.fit(TrainingRows(item_ids, users, items, rewards), seed)

    def choose(self, k: int) -> list[int] | str:
        """Returns the item indices, or an error message for which `compare` skips the policy."""
        chosen: Any = self._policy.choose(k)
        items: list[Any] = list(chosen) if isinstance(chosen, Iterable) else [None]
        try:
            indices = list(map(operator.index, items))
            if all(0 <= index < 2**32 for index in indices):
                return indices
        except TypeError:
            pass
        return f"it chose {chosen!r:.60}; return item indices"


def make_custom_method(name: str, policy: Policy) -> _core.CustomMethod:
    if not isinstance(name, str):
        raise TypeError(f"a policy's name has type {type(name).__name__}; give a str")
    return _core.custom_method(name, PolicyAdapter(name, policy))
