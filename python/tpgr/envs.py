"""The user simulators of `compare` as Gymnasium environments; see docs/environments.md.

Importing this module registers `tpgr/Paper-v0` and `tpgr/Tiring-v0`.
"""

import operator
import secrets
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import to_int64_array
from ._options import encode_options
from ._reports import make_report

try:
    import gymnasium
    from gymnasium.vector import AutoresetMode, VectorEnv
except ImportError as error:
    raise ImportError("tpgr.envs needs Gymnasium 1.1 or later; pip install gymnasium") from error

__all__ = ["SimulatorEnv", "SimulatorVectorEnv"]

Floats = NDArray[np.float32]
Info = dict[str, Any]


class _SimulatorBase(gymnasium.utils.EzPickle):
    """Shared by both environments. Copying or unpickling builds a new one from the same arguments."""

    def _open_simulator(self, data: Any, env_count: int, options: dict[str, Any]) -> tuple[Any, Any]:
        """Returns the observation space and the action space of one sub-environment."""
        if options.pop("render_mode", None) is not None:
            raise _core.InputError("the simulators do not render; drop render_mode")
        self._simulator = _core.Simulator.open(data, env_count, encode_options(options), make_report)
        for env_index in range(env_count):
            self._simulator.seed(env_index, secrets.randbits(64))
        observations = gymnasium.spaces.Box(-1, 1, (self._simulator.observation_size,), np.float32)
        return observations, gymnasium.spaces.Discrete(self._simulator.items)

    def _start_episode(self, env_index: int, seed: int | None, user: int | None) -> None:
        if seed is not None:
            self._simulator.seed(env_index, int(seed) % 2**64)
        self._simulator.start(env_index, None if user is None else int(to_int64_array(user, "user")))

    @property
    def users(self) -> int:
        """The number of users that can be simulated."""
        return self._simulator.users

    @cached_property
    def item_ids(self) -> list[Any]:
        """The item id of each action."""
        return self._simulator.item_ids()

    @cached_property
    def item_vectors(self) -> Floats:
        """The item embeddings that observations are built from, fitted on the training users only."""
        return self._simulator.item_vectors().reshape(self._simulator.items, -1)

    @cached_property
    def topics(self) -> NDArray[np.uint32]:
        """The topic of each item. Empty except in the tiring simulator."""
        return self._simulator.topics()


def _get_reset_options(options: Info | None, *names: str) -> list[Any]:
    for name in options or {}:
        if name not in names:
            raise _core.InputError(f"reset has no option {name!r}; it takes {' and '.join(names)}")
    return [(options or {}).get(name) for name in names]


def _mask_info(info: Info, mask: NDArray[np.bool_]) -> Info:
    """Adds Gymnasium's `_key` masks to `info`, and zeroes the values that are masked out."""
    return {key: values * mask for key, values in info.items()} | {f"_{key}": mask.copy() for key in info}


class SimulatorEnv(_SimulatorBase, gymnasium.Env[Floats, np.int64]):
    """Simulates one user in each episode. An action shows an item, and the user ignores repeated items.

    Args:
        data: An interaction log, as for `tpgr.train`.
        **options: The reading and simulator options of `tpgr.compare`, `alpha`, `split_seed`, and `users`,
            which is "training" or "held-out".

    Raises:
        InputError: The data or an option is invalid.
    """

    metadata = {"render_modes": []}

    def __init__(self, data: Any, **options: Any) -> None:
        super().__init__(data, **options)
        self.observation_space, self.action_space = self._open_simulator(data, 1, options)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Floats, Info]:
        """Starts an episode.

        Args:
            seed: Seed for the choice of users.
            options: `{"user": index}` selects the user, who is otherwise random.

        Returns:
            The first observation and an empty info dict.
        """
        super().reset(seed=None if seed is None else operator.index(seed))
        self._start_episode(0, seed, *_get_reset_options(options, "user"))
        return self._simulator.observe()[0], {}

    def step(self, action: np.int64 | int) -> tuple[Floats, float, bool, bool, Info]:
        """Shows an item to the user.

        Args:
            action: The item's index.

        Returns:
            Gymnasium's (observation, reward, terminated, truncated, info). `terminated` means that the user
            left, and `truncated` that the step limit was reached.

        Raises:
            InputError: `action` is not an item index, or no episode is running.
        """
        try:
            return self._simulator.step_one(operator.index(action))
        except TypeError:
            raise _core.InputError(f"the action is {action!r:.60}; give an item index") from None

    def action_masks(self) -> NDArray[np.bool_]:
        """Returns a mask that is True for each item that this user has not been shown."""
        return self._simulator.unseen().reshape(-1)


class SimulatorVectorEnv(_SimulatorBase, VectorEnv[Floats, Any, NDArray[Any]]):
    """A vector of `SimulatorEnv` that steps all sub-environments in one native call.

    Args:
        data: An interaction log, as for `tpgr.train`.
        num_envs: Number of sub-environments.
        autoreset_mode: When a finished sub-environment resets, as in Gymnasium.
        **options: As for `SimulatorEnv`.
    """

    def __init__(
        self,
        data: Any,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        super().__init__(data, num_envs, autoreset_mode, **options)
        if num_envs < 1:
            raise _core.InputError(f"num_envs is {num_envs}; give at least 1")
        self.num_envs = num_envs
        self._is_running = np.zeros(num_envs, bool)
        self._mode = AutoresetMode(autoreset_mode)
        self.metadata = {"render_modes": [], "autoreset_mode": self._mode}
        self.single_observation_space, self.single_action_space = self._open_simulator(
            data, num_envs, options
        )
        self.observation_space = gymnasium.vector.utils.batch_space(self.single_observation_space, num_envs)
        self.action_space = gymnasium.vector.utils.batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | np.integer[Any] | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Floats, Info]:
        """Starts an episode in each sub-environment.

        Args:
            seed: One seed for each sub-environment, or an integer, from which number i gets `seed + i`.
            options: The keys `user` and `reset_mask`, each with one value for each sub-environment.

        Returns:
            The first observations and an empty info dict.
        """
        users, mask = _get_reset_options(options, "user", "reset_mask")
        if isinstance(seed, int | np.integer):
            first_seed = int(seed)
            super().reset(seed=first_seed)
            seed = range(first_seed, first_seed + self.num_envs)
        per_env_arguments: Info = {"seed": seed, "user": users, "reset_mask": mask}
        for name, values in per_env_arguments.items():
            if values is not None and np.shape(values) != (self.num_envs,):
                raise _core.InputError(f"{name} has shape {np.shape(values)}; give {self.num_envs} values")
        for env_index in range(self.num_envs) if mask is None else np.flatnonzero(mask).tolist():
            self._start_episode(
                env_index,
                None if seed is None else seed[env_index],
                None if users is None else users[env_index],
            )
            self._is_running[env_index] = True
        return self._simulator.observe(), {}

    def step(self, actions: Any) -> tuple[Floats, NDArray[Any], NDArray[Any], NDArray[Any], Info]:
        """Shows one item in each sub-environment. Returns batches of what `SimulatorEnv.step` returns."""
        observations, rewards, terminated, truncated, info = self._simulator.step(
            to_int64_array(actions, "actions").reshape(-1), self._mode is AutoresetMode.NEXT_STEP
        )
        done = terminated | truncated
        was_running, self._is_running = self._is_running, ~done
        if self._mode is AutoresetMode.SAME_STEP and done.any():
            final_observations = np.full(self.num_envs, None)
            for env_index in np.flatnonzero(done).tolist():
                final_observations[env_index] = observations[env_index]
                self._simulator.start(env_index)
            self._is_running.fill(True)
            final_info = {"final_obs": final_observations, "final_info": _mask_info(info, done)}
            final_info |= {"_final_obs": done, "_final_info": done.copy()}
            return (
                self._simulator.observe(),
                rewards,
                terminated,
                truncated,
                _mask_info(info, ~done) | final_info,
            )
        return observations, rewards, terminated, truncated, _mask_info(info, was_running)

    def action_masks(self) -> NDArray[np.bool_]:
        """Returns a (num_envs, items) mask that is True where the user has not been shown the item."""
        return self._simulator.unseen()


for _simulator in ("paper", "tiring"):
    gymnasium.register(
        f"tpgr/{_simulator.title()}-v0",
        entry_point="tpgr.envs:SimulatorEnv",
        vector_entry_point="tpgr.envs:SimulatorVectorEnv",
        kwargs={"simulator": _simulator},
    )
