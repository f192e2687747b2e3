"""Times the command line. Every time includes process startup and model loading."""

import subprocess
from pathlib import Path

from inputs import EVAL_USERS, STUDY_METHODS, WHERE, Inputs, Times, measure_seconds
from tpgr_cli import BUILD


def time_command(*arguments: str | Path, answers: str = "") -> float:
    def run() -> None:
        command = [BUILD / "tpgr", *arguments]
        process = subprocess.run(
            command, input=answers, text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        if process.returncode != 0:
            raise SystemExit(process.stderr)

    return measure_seconds(run)


def time_training(inputs: Inputs) -> Times:
    """Also writes `inputs.model` for the other calls, and an updated model to `inputs.output`."""
    return {"train": time_command("train", inputs.log, "--items", inputs.items, "-o", inputs.model)} | {
        edit: time_command("update", inputs.model, f"--{edit}", path, "-o", inputs.output)
        for edit, path in inputs.get_edits().items()
    }


def time_small_only(inputs: Inputs) -> Times:
    return {
        "demo": time_command("demo"),
        "compare": time_command("compare", inputs.log, "--methods", STUDY_METHODS),
    }


def time_queries(inputs: Inputs) -> Times:
    model, log = inputs.model, ("--log", inputs.state, "--wait=0")
    return {
        "inspect": time_command("inspect", inputs.log),
        "info": time_command("inspect", model),
        "first": time_command("recommend", model),
        "history": time_command("recommend", model, "--history", inputs.history),
        "where": time_command("recommend", model, "--history", inputs.history, "--where", WHERE),
        "batch": time_command("recommend", model, "--history", inputs.batch),
        "play": time_command("play", model, answers="y\nn\n" * 16),
        "evaluate": time_command("eval", model, inputs.log, f"--users={EVAL_USERS}"),
        "estimate": time_command("eval", model, *log),
        "learn": time_command("update", model, *log, "-o", inputs.output),
        "export": time_command("log", *log[1:]),
        "tree": time_command("tree", model, "--json"),
    }
