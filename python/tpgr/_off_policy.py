import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import to_float64_vector
from ._reports import Report


def estimate_off_policy(
    rewards: ArrayLike,
    weights: ArrayLike,
    *,
    predicted: ArrayLike | None = None,
    expected: ArrayLike | None = None,
    sessions: ArrayLike | None = None,
) -> Report:
    """Estimates a policy's mean reward by IPS, self-normalized IPS and the doubly robust estimator.

    Each array has one element for each logged step.

    Args:
        rewards: The observed rewards.
        weights: Importance weights: the policy's probability of the logged item, divided by the logged
            propensity.
        predicted: A reward model's prediction for the logged item.
        expected: The mean of that model's predictions under the policy. Without `predicted` and
            `expected`, the doubly robust estimate equals IPS.
        sessions: Labels that group correlated steps, for clustered confidence intervals. By default the
            steps are independent.

    Returns:
        A report whose `estimates` has each estimator's mean and 95% confidence interval.

    Raises:
        InputError: The arrays differ in length or have a non-finite element.
        TypeError: Only one of `predicted` and `expected` is given.
    """
    if (predicted is None) != (expected is None):
        raise TypeError("give both predicted and expected, or neither")
    reward_array = to_float64_vector(rewards, "rewards")
    zeros = np.zeros_like(reward_array)
    cluster_ids = (
        np.arange(len(reward_array)) if sessions is None else np.unique(sessions, return_inverse=True)[1]
    )
    return Report(
        _core.estimate_off_policy(
            reward_array,
            to_float64_vector(weights, "weights"),
            zeros if predicted is None else to_float64_vector(predicted, "predicted"),
            zeros if expected is None else to_float64_vector(expected, "expected"),
            cluster_ids.astype(np.int64),
        )
    )
