"""Measures what item content costs on a synthetic catalog, and prints one JSON object.

It trains with and without an item file, times a step of both models, and adds growing numbers of new items.
A title has words of the item's niche, of its genre and of a large vocabulary.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from long_tail import GENRE_SIZE, NICHE_SIZE, generate_log, sample_power_law

VOCABULARY_SIZE = 200_000
STEP_RUN_COUNT = 3


def write_items(path: Path, ids: range, catalog_size: int) -> Path:
    rng = np.random.default_rng(ids.start)
    niches = np.array(ids) % catalog_size // NICHE_SIZE
    words = sample_power_law(rng, VOCABULARY_SIZE, (len(ids), 6), 1.0).tolist()
    choices = rng.integers(4, size=(len(ids), 3)).tolist()
    prices = rng.lognormal(3, 1, len(ids)).tolist()
    with path.open("w") as file:
        file.write("item,title,brand,price,url\n")
        for item, niche, common, choice, price in zip(ids, niches, words, choices, prices, strict=True):
            genre = niche // GENRE_SIZE
            title = f"n{niche}x{choice[0]} g{genre}x{choice[1]} " + " ".join(f"w{word}" for word in common)
            file.write(f"{item},{title},b{niche // 10}x{choice[2]},{price:.2f},https://example.com/{item}\n")
    return path


def time_command(*arguments: object) -> float:
    start_time = time.perf_counter()
    subprocess.run(list(map(str, arguments)), check=True, capture_output=True)
    return round(time.perf_counter() - start_time, 2)


def measure_costs(item_count: int, build: Path, directory: Path) -> dict[str, object]:
    log = directory / "log.tsv"
    np.savetxt(log, generate_log(item_count, item_count * 2 // 5, 50, 0, shuffles_ids=False), "%d", "\t")
    items = write_items(directory / "items.csv", range(item_count), item_count)
    report: dict[str, object] = {}
    steps: dict[str, list[float]] = {"plain": [], "content": []}
    for name, options in {"plain": [], "content": ["--items", items]}.items():
        model = directory / name
        report[f"{name}_train_seconds"] = time_command(build / "tpgr", "train", log, "-o", model, *options)
        report[f"{name}_model_mib"] = model.stat().st_size >> 20
    for name in [*steps] * STEP_RUN_COUNT:
        output = subprocess.check_output([build / "bench/bench_step", directory / name, log])
        steps[name].append(round(json.loads(output)["list_step"]["p50"], 1))
    report["step_microseconds"] = steps
    for count in (item_count // 1000, item_count // 20, item_count // 10, item_count // 5):
        added = write_items(directory / "added.csv", range(item_count, item_count + count), item_count)
        report[f"add_{count}_seconds"] = time_command(
            build / "tpgr", "update", directory / "content", "-o", directory / f"add{count}", "--add", added
        )
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        print(json.dumps(measure_costs(args.items, args.build, Path(directory_name))))


if __name__ == "__main__":
    main()
