"""Adapts a user's environment to the binding, without importing Gymnasium."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import to_float32_array
from ._core import InputError


def _check_result_tuple(result: Any, method: str, fields: str) -> Any:
    if not isinstance(result, tuple) or len(result) != len(fields.split()):
        raise InputError(
            f"the environment's {method} returned {result!r:.60}; return ({fields}), as Gymnasium does"
        )
    return result


class EnvAdapter:
    """Gives a single or vector environment one interface, and validates what it returns.

    The binding reads these attributes by name.

    Attributes:
        count: Number of sub-environments.
        shape: Shape of one observation.
        actions: Number of actions.
        first_action: The lowest action, which is `Discrete.start`.
    """

    def __init__(self, env: Any) -> None:
        self._env = env
        self._is_vector = hasattr(env, "single_action_space")
        prefix = "single_" if self._is_vector else ""
        observations = getattr(env, f"{prefix}observation_space", None)
        actions = getattr(env, f"{prefix}action_space", None)
        if actions is None or not hasattr(actions, "n") or getattr(actions, "shape", ()) != ():
            raise InputError(f"the action space is {actions!r:.60}; give an environment with a Discrete one")
        if observations is None or getattr(observations, "shape", None) is None or hasattr(observations, "n"):
            raise InputError(
                f"the observation space is {observations!r:.60}; give an environment with a Box, "
                "as gymnasium.wrappers.FlattenObservation makes"
            )
        self.count = int(env.num_envs) if self._is_vector else 1
        self.shape = tuple(map(int, observations.shape))
        self.actions = int(actions.n)
        self.first_action = int(getattr(actions, "start", 0))
        self._batch_shape = (self.count,) if self._is_vector else ()
        mode = getattr(env, "metadata", {}).get("autoreset_mode")
        self._needs_manual_reset = self._is_vector and getattr(mode, "value", mode) == "Disabled"

    def reset(self, seed: int | None) -> NDArray[np.float32]:
        observations, _ = _check_result_tuple(self._env.reset(seed=seed), "reset", "observation, info")
        return self._to_checked_array(observations, "observation", self.shape)

    def step(self, actions: NDArray[np.int64]) -> tuple[NDArray[np.float32], NDArray[np.float32], Any]:
        """Returns the observations, the rewards and whether each episode is done."""
        result = self._env.step(actions if self._is_vector else actions.item())
        raw_observations, raw_rewards, *end_flags, _ = _check_result_tuple(
            result, "step", "observation, reward, terminated, truncated, info"
        )
        done = np.logical_or(
            self._to_checked_array(end_flags[0], "terminated"),
            self._to_checked_array(end_flags[1], "truncated"),
        )
        observations, rewards = (
            self._to_checked_array(raw_observations, "observation", self.shape),
            self._to_checked_array(raw_rewards, "reward"),
        )
        if self._needs_manual_reset and done.any():
            # `reset` may overwrite the arrays that `step` returned.
            observations, rewards = observations.copy(), rewards.copy()
            self._env.reset(options={"reset_mask": done})
        return observations, rewards, np.asarray(done)

    def _to_checked_array(self, values: Any, name: str, shape: tuple[int, ...] = ()) -> NDArray[np.float32]:
        array = to_float32_array(values, f"the environment's {name}")
        if array.shape != self._batch_shape + shape:
            raise InputError(
                f"the environment's {name} has shape {array.shape}; give {self._batch_shape + shape}"
            )
        return array
