"""The peak memory of reading a decision log is linear in the number of hidden items."""

import subprocess
import sys

import pytest
from serving.fixtures import ServerHarness

# A child's peak RSS starts at its parent's, so a fresh interpreter starts the command.
PRINT_PEAK_KB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure_peak_mb(harness: ServerHarness, subcommand: str, hide_count: int) -> float:
    """Runs `subcommand` on a log that has a decision after each of `hide_count` hides."""
    lines = ["session,decision,time,position,item,rating,propensity,waiting,settled,type,request"]
    lines += [f",,,,hidden{index},,,,,hide," for index in range(hide_count)]
    lines += [
        f',d{index},{index},1,i{index % 90},5,0.5,0,{index},shown,"{{""control"":{index}}}"'
        for index in range(1, 1 + hide_count)
    ]
    (log := harness.directory / "log.csv").write_text("\n".join(lines) + "\n")
    output = ["-o", harness.directory / f"updated{hide_count}.tpgr"] if subcommand == "update" else []
    command = [harness.command, subcommand, harness.model, "--log", log, "--threads=1", *output]
    asan_options = harness.env.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"
    peak_kb = subprocess.check_output(
        [sys.executable, "-c", PRINT_PEAK_KB, *command], env=harness.env | {"ASAN_OPTIONS": asan_options}
    )
    return int(peak_kb) / 1024


@pytest.mark.parametrize("subcommand", ["eval", "update"])
def test_more_hides_add_little_memory(harness: ServerHarness, subcommand: str) -> None:
    assert measure_peak_mb(harness, subcommand, 3000) - measure_peak_mb(harness, subcommand, 500) < 50
