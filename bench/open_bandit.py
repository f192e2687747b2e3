#!/usr/bin/env python3
"""Checks tpgr's off-policy estimators against Open Bandit Pipeline's, on the Open Bandit Dataset's sample.

Both sides get the same clicks, propensities, target policy and reward model. Exits with 1 if an estimate
differs by more than 1e-6. Needs the tpgr package, pandas, scipy and scikit-learn, and
`pip install --no-deps --ignore-requires-python obp==0.5.7`.
"""

import argparse
import functools
import importlib.util
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

import tpgr

ROOT = Path(__file__).resolve().parent.parent
TOLERANCE = 1e-6
ITEMS, POSITIONS = 34, 3
PRIOR_IMPRESSIONS = 100

Floats = NDArray[np.float64]


@functools.cache
def load_obp_estimators() -> dict[str, Any]:
    """Loads obp.ope.estimators without the rest of its package, which needs PyTorch and plotting."""
    spec = importlib.util.find_spec("obp")
    if spec is None or spec.origin is None:
        sys.exit("obp is not installed; --help gives the command")
    for name, directory in (("obp", "."), ("obp.ope", "ope")):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(Path(spec.origin).parent / directory)]
    # obp.utils imports torch for tensor checks, which these estimators never run.
    sys.modules["torch"] = types.ModuleType("torch")
    vars(sys.modules["torch"]).update(dict.fromkeys(("Tensor", "tensor"), type("Tensor", (), {})))
    module = importlib.import_module("obp.ope.estimators")
    return {
        "ips": module.InverseProbabilityWeighting(),
        "snips": module.SelfNormalizedInverseProbabilityWeighting(),
        "doubly_robust": module.DoublyRobust(),
    }


def sum_by_segment(log: Any, values: Any) -> Floats:
    """Returns the sums of `values`, with shape user segments x items x positions."""
    sums = np.zeros((log.segment.max() + 1, ITEMS, POSITIONS))
    np.add.at(sums, (log.segment, log.item_id, log.position - 1), values)
    return sums


def compare_estimators(log: Any, target: Floats, predictions: Floats) -> list[tuple[str, float, float]]:
    """`target` and `predictions` have shape steps x items x positions."""
    steps, items, positions = np.arange(len(log)), log.item_id.to_numpy(), log.position.to_numpy() - 1
    clicks, propensities = log.click.to_numpy(), log.propensity_score.to_numpy()
    result = tpgr.estimate_off_policy(
        clicks,
        target[steps, items, positions] / propensities,
        predicted=predictions[steps, items, positions],
        expected=(target * predictions).sum(axis=1)[steps, positions],
    )
    if result["refusal"]:
        sys.exit(str(result))
    inputs = {
        "reward": clicks,
        "action": items,
        "position": positions,
        "pscore": propensities,
        "action_dist": target,
        "estimated_rewards_by_reg_model": predictions,
    }
    return [
        (name, result["estimates"][name]["reward"]["mean"], float(estimator.estimate_policy_value(**inputs)))
        for name, estimator in load_obp_estimators().items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=ROOT / "build/data/open-bandit")
    args = parser.parse_args()
    paths = {name: args.data / f"men-{name}.csv" for name in ("bts", "random")}
    if not all(path.is_file() for path in paths.values()):
        parser.error(f"{args.data} lacks men-bts.csv or men-random.csv; run `bench/run data open-bandit`")
    logs = pandas.concat({name: pandas.read_csv(path) for name, path in paths.items()})
    logs["segment"] = pandas.factorize(logs.user_feature_0)[0]
    rates = (sum_by_segment(logs, logs.click) + PRIOR_IMPRESSIONS * logs.click.mean()) / (
        sum_by_segment(logs, 1) + PRIOR_IMPRESSIONS
    )

    print(f"{'log':<7} {'target':<7} {'estimator':<14} {'tpgr':>12} {'obp':>12} {'gap':>8}")
    max_difference = 0.0
    for logger, other in (("bts", "random"), ("random", "bts")):
        log = logs.loc[logger]
        # The target policy has the other log's item frequencies, per user segment and position.
        shown = sum_by_segment(logs, logs.index.get_level_values(0) == other) + 1
        target = shown / shown.sum(axis=1, keepdims=True)
        for name, actual, expected in compare_estimators(log, target[log.segment], rates[log.segment]):
            difference = abs(actual - expected)
            max_difference = max(max_difference, difference)
            print(f"{logger:<7} {other:<7} {name:<14} {actual:12.9f} {expected:12.9f} {difference:8.1e}")
    sys.exit(0 if max_difference <= TOLERANCE else 1)


if __name__ == "__main__":
    main()
