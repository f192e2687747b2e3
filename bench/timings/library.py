"""Times the calls of the Python package, and the C++ equivalents in calls.cpp."""

import argparse
from functools import partial
from typing import Any

import python_calls
from inputs import STUDY_METHODS, WHERE, Inputs, K, Times, measure_seconds
from tpgr_cli import BUILD

import tpgr


def time_small_only(inputs: Inputs) -> Times:
    return {"compare": measure_seconds(lambda: tpgr.compare(inputs.log, methods=STUDY_METHODS.split(",")))}


def time_python_and_cpp(inputs: Inputs) -> tuple[Times, Times]:
    """Returns the Python times and the C++ times."""
    paths = argparse.Namespace(
        cpp_program=BUILD / "bench/bench_calls", model=inputs.model, log=inputs.log, repetitions=3
    )
    calls: dict[str, Any] = python_calls.compare_with_cpp(tpgr.load(inputs.model), inputs.batch_rows, paths)
    python, cpp = ({call: times[side] / 1e6 for call, times in calls.items()} for side in ("python", "cpp"))
    return python, cpp


def time_python_calls(inputs: Inputs) -> Times:
    model = tpgr.load(inputs.model)
    prepared = model.filter(where=WHERE)

    def update(**options: Any) -> None:
        model.update(**options).save(inputs.output)

    calls: dict[str, Any] = {
        "inspect": lambda: tpgr.inspect(inputs.log),
        "frame": lambda: tpgr.inspect(inputs.frame),
        "parquet": lambda: tpgr.inspect(inputs.parquet),
        "train": lambda: tpgr.train(inputs.log, items=inputs.items).save(inputs.output),
        "save": lambda: model.save(inputs.output),
        "info": model.info,
        "first": lambda: tpgr.load(inputs.model).session().recommend(K),
        "new": lambda: model.session().recommend(K),
        "history": lambda: model.session(inputs.history_pairs).recommend(K),
        "filter": lambda: model.filter(where=WHERE),
        "where": lambda: model.session(inputs.history_pairs).recommend(K, filter=prepared),
        "estimate": lambda: model.evaluate(log=inputs.state, wait=0),
        "learn": lambda: update(log=inputs.state, wait=0),
        "export": lambda: tpgr.export_log(inputs.state, inputs.directory / "export.csv", wait=0),
        "tree": model.tree,
    } | {edit: partial(update, **{edit: path}) for edit, path in inputs.get_edits().items()}
    return {name: measure_seconds(call) for name, call in calls.items()}
