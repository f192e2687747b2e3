import operator
import secrets
from typing import Any, NamedTuple, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arrays import to_float32_array, to_int64_array
from ._core import InputError
from ._env_adapter import EnvAdapter
from ._keywords import PolicyKeywords
from ._options import document_options
from ._progress import ProgressDisplay
from ._reports import emit_notes
from ._types import Path, ProgressOption


class Training(NamedTuple):
    """The summary of a `train_policy` call.

    Attributes:
        validation: The highest mean return of `TreePolicy.act` over the validation runs. As a maximum of
            noisy estimates, it is biased upward.
        episodes: Number of training episodes.
        stopped: One of "converged", "budget", "time-limit", "interrupted" and "diverged".
    """

    validation: float
    episodes: int
    stopped: str


class TreePolicy:
    """A tree-structured policy over an environment's actions, from `train_policy`.

    It is immutable, so threads may share it. Its methods return Python scalars for one observation, and
    arrays for a batch.

    Attributes:
        training: The summary of its training. None for a policy that was loaded from a file.
    """

    def __init__(self, native: _core.TreePolicy, training: Training | None = None) -> None:
        self._native = native
        self._shape = tuple(native.observation_shape())
        self.training = training

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads a policy file.

        Args:
            path: A file from `save`.

        Raises:
            InputError: The file is missing, corrupt or not a policy.
        """
        return cls(_core.TreePolicy.load(path))

    def save(self, path: Path, *, force: bool = False) -> None:
        """Writes the policy to a file. If the call fails, an existing file stays intact.

        Args:
            path: The file to write.
            force: Replace `path` even if it is not a policy file.

        Raises:
            InputError: `path` is another kind of file and `force` is False.
        """
        self._native.save(path, force)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._native.to_bytes(), self.training)

    def act(self, observation: ArrayLike) -> Any:
        """Returns the greedy action, by descending to the most probable child of each node.

        Args:
            observation: One observation, or a batch of them.

        Raises:
            InputError: `observation` has the wrong shape or a non-finite element.
        """
        observations = self._to_observation_array(observation)
        return self._unbatch_if_single(observations, self._native.act(observations))

    def sample(self, observation: ArrayLike, *, seed: int | None = None) -> tuple[Any, Any]:
        """Samples an action from the policy.

        Args:
            observation: One observation, or a batch of them.
            seed: Seed for the sample. Random by default.

        Returns:
            The action and its exact probability.

        Raises:
            InputError: `observation` has the wrong shape or a non-finite element.
        """
        observations = self._to_observation_array(observation)
        native_seed = secrets.randbits(64) if seed is None else operator.index(seed) % 2**64
        actions, probabilities = self._native.sample(observations, native_seed)
        return self._unbatch_if_single(observations, actions), self._unbatch_if_single(
            observations, probabilities
        )

    def probability(self, observation: ArrayLike, action: ArrayLike) -> Any:
        """Returns the probability that `sample` returns `action`.

        Args:
            observation: One observation, or a batch of them.
            action: One action for each observation.

        Raises:
            InputError: `observation` is invalid, or `action` is not in the action space.
        """
        observations = self._to_observation_array(observation)
        return self._unbatch_if_single(
            observations, self._native.probabilities(observations, to_int64_array(action, "action"))
        )

    def _to_observation_array(self, observation: ArrayLike) -> NDArray[np.float32]:
        observations = to_float32_array(observation, "observation")
        if self._shape not in (observations.shape, observations.shape[1:]):
            raise InputError(
                f"the observation has shape {observations.shape}; give {self._shape}, or a batch of those"
            )
        return observations

    def _unbatch_if_single(self, observations: NDArray[np.float32], results: NDArray[Any]) -> Any:
        return results.item() if observations.shape == self._shape else results


def _unpickle(content: bytes, training: Training | None) -> TreePolicy:
    """Stored pickles refer to this function by its module and name."""
    return TreePolicy(_core.TreePolicy.from_bytes(content), training)


@document_options("Policy")
def train_policy(
    env: Any,
    *,
    action_vectors: ArrayLike | None = None,
    progress: ProgressOption = None,
    **options: Unpack[PolicyKeywords],
) -> TreePolicy:
    """Trains a tree-structured policy in your own environment, with REINFORCE.

    Args:
        env: A Gymnasium environment or vector environment with Box observations and Discrete actions.
        action_vectors: An embedding for each action, of shape (actions, dimensions). Actions with similar
            embeddings share tree nodes. By default, consecutive actions do.
        progress: As for `train`.

    Returns:
        The policy with the highest validation return.

    Raises:
        InputError: A space is unsupported, an argument is invalid, or `env` returns a malformed or
            non-finite value.
    """
    adapter = EnvAdapter(env)
    vectors = to_float32_array([] if action_vectors is None else action_vectors, "action_vectors")
    if action_vectors is not None and (
        vectors.ndim != 2 or len(vectors) != adapter.actions or not vectors.size
    ):
        raise InputError(f"action_vectors has shape {vectors.shape}; give {adapter.actions} rows of numbers")
    with ProgressDisplay(progress) as display:
        native, result = _core.train_policy(adapter, vectors, dict(options), display.callback)
    training = Training(*result)
    if training.stopped == "diverged":
        emit_notes(["training diverged; kept the best policy before that. Lower learning_rate"])
    return TreePolicy(native, training)
