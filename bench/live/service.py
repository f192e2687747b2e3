"""Runs `tpgr serve` under the load generator, and saves each model that it serves."""

import json
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tpgr_cli import BUILD


@contextmanager
def start_server(model: Path, options: Sequence[str], log: Path) -> Iterator[int]:
    """Yields the port. The server runs on a copy of `model` in a temporary directory."""
    with tempfile.TemporaryDirectory(dir=log.parent) as directory, log.open("w") as output:
        copy = Path(directory) / model.name
        copy.write_bytes(model.read_bytes())
        command = [str(BUILD / "tpgr"), "serve", str(copy), "--port=0", *options]
        with subprocess.Popen(command, stderr=output) as process:
            try:
                while not (match := re.search(r"listening on http://.*:(\d+)\n", log.read_text())):
                    if process.poll() is not None:
                        raise SystemExit(log.read_text())
                    time.sleep(0.05)
                yield int(match[1])
            finally:
                process.terminate()


def http_get(port: int, route: str) -> bytes:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}{route}") as response:
        return bytes(response.read())


def save_model(port: int, name: str, path: Path) -> bool:
    """Saves the served model to `path`. Returns False if the model `name` has already been replaced."""
    content = http_get(port, "/v1/model/file")
    if json.loads(http_get(port, "/v1/model"))["model"] != name:
        return False
    path.write_bytes(content)
    return True


def run_sessions(model: Path, options: Sequence[str], traffic: Sequence[object]) -> dict[str, Any]:
    """`traffic` holds bench_load_generator's arguments after the port.

    The result's `windows` has the live rewards, and `models` has each model's first decision and file.
    """
    windows: list[dict[str, float]] = []
    models: list[dict[str, Any]] = []
    with start_server(model, options, model.with_suffix(".log")) as port:
        command = [BUILD / "bench/bench_load_generator", port, *traffic]
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as load_generator:
            for event in map(json.loads, load_generator.stdout or ()):
                if "reward" in event:
                    windows.append(event)
                    print(model.stem, event, flush=True)
                    continue
                path = model.with_stem(f"{model.stem}-{len(models)}") if models else model
                is_saved = path == model or save_model(port, event["model"], path)
                models.append(event | {"file": path.name if is_saved else None})
        if load_generator.returncode != 0:
            raise SystemExit(f"the load generator exited early; see {model.with_suffix('.log')}")
        promotions = json.loads(http_get(port, "/v1/promotions")) if "--learn" in options else None
    return {"windows": windows, "models": models, "promotions": promotions}
