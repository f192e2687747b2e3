"""CSV output contains no spreadsheet formula, and exported files round-trip."""

import csv
import io
import json
import subprocess
from pathlib import Path

import pytest
from serving.client import get_item_ids, quote_segment
from serving.fixtures import ServerHarness

# Maps each id to its escaped cell.
CELLS = {
    "=1+1": "'=1+1",
    "'=1+1": "''=1+1",
    "+1+1": "'+1+1",
    "-1+1": "'-1+1",
    "@A1": "'@A1",
    "\t=A1": "'\t=A1",
    " =A1": "' =A1",
    "=RUN()": "'=RUN()",
    "=" + "x" * 1023: "'=" + "x" * 1023,
    "'%a%00%2500": "''%a%00%2500",
    "-5": "-5",
    "-2.5": "-2.5",
    "'tis": "'tis",
}
TRAIN_OPTIONS = ["--rounds=1", "--episodes=1", "--steps=2", "--beam=2"]


def run_command(harness: ServerHarness, *arguments: object) -> str:
    command_line = [str(word) for word in (harness.command, *arguments)]
    result = subprocess.run(command_line, capture_output=True, cwd=harness.directory)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode()


def parse_csv(text: str) -> list[dict[str, str]]:
    csv.field_size_limit(1 << 22)
    return list(csv.DictReader(io.StringIO(text, newline="")))


def train_on_ids(harness: ServerHarness, ids: list[str], *options: object) -> None:
    """Trains the harness's model on ratings in which `ids` are the users and the items."""
    rows = (
        {"user": user, "item": item, "rating": 1 + (row * column) % 5}
        for row, user in enumerate(ids)
        for column, item in enumerate(ids)
        if (row + column) % 3 > 0
    )
    (harness.directory / "ratings.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    harness.model.unlink()
    run_command(harness, "train", "ratings.jsonl", "-o", harness.model, *TRAIN_OPTIONS, *options)


def evaluate_log(harness: ServerHarness, log: Path | str) -> dict:
    return json.loads(run_command(harness, "eval", harness.model, "--log", log, "--wait=0", "--json"))


def test_recommend_escapes_users_and_items(harness: ServerHarness) -> None:
    train_on_ids(harness, list(CELLS))
    rows = parse_csv(
        run_command(harness, "recommend", harness.model, "--history=ratings.jsonl", "--repeats", "-k99")
    )
    assert {row["user"] for row in rows} == {row["item"] for row in rows} == set(CELLS.values())


@pytest.mark.parametrize(("option", "prefix"), [("--exclude", ""), ("--history", "user,")])
def test_a_recommended_list_round_trips(harness: ServerHarness, option: str, prefix: str) -> None:
    train_on_ids(harness, ["@a", "+1b", "=1+1", "-c", "plain"])
    recommended = parse_csv(run_command(harness, "recommend", harness.model, "-k4"))
    rows = "".join(f"{prefix}{row['item']}\n" for row in recommended)
    (harness.directory / "listed.csv").write_text(f"{prefix}item\n{rows}")
    (remaining,) = parse_csv(run_command(harness, "recommend", harness.model, option, "listed.csv"))
    assert remaining["item"] not in {row["item"] for row in recommended}


def test_an_exported_tree_round_trips(harness: ServerHarness) -> None:
    train_on_ids(harness, list(CELLS), "--depth=2", "--tree-split=random")
    exported = run_command(harness, "tree", harness.model, "--csv")
    assert {row["item"] for row in parse_csv(exported)} == set(CELLS.values())
    (harness.directory / "tree.csv").write_text(exported)
    train_on_ids(harness, list(CELLS), "--tree=tree.csv")
    assert run_command(harness, "tree", harness.model, "--csv") == exported


def test_a_tree_with_verbatim_ids_round_trips(harness: ServerHarness) -> None:
    """Earlier exports escaped only a formula with a parenthesis, a pipe or an exclamation mark."""
    (harness.directory / "tree.csv").write_text("item,path\n=1+1,1\n'=RUN(),1\n'=1+1,2\n'@A1,2\n-5,3\n@b,3\n")
    train_on_ids(harness, ["=1+1", "=RUN()", "'=1+1", "'@A1", "-5", "@b"], "--tree=tree.csv")
    groups = json.loads(run_command(harness, "tree", harness.model, "--json"))["children"]
    assert [{entry["item"] for entry in group["items"]} for group in groups] == [
        {"=1+1", "=RUN()"},
        {"'=1+1", "'@A1"},
        {"-5", "@b"},
    ]


@pytest.mark.parametrize(
    "extra_name", ["b\0%00", "\U0001f600" * 1024, ' "a,\r\n# '], ids=["nul", "long", "separators"]
)
def test_an_exported_log_evaluates_like_the_state(any_store_harness: ServerHarness, extra_name: str) -> None:
    harness = any_store_harness
    train_on_ids(harness, list(CELLS))
    api = harness.start_server(explore=0.5).connect()
    for item in ("=1+1", extra_name):
        api.send("PUT", f"/v1/hidden/{quote_segment(item)}").expect_ok()
    for index, session in enumerate([*CELLS, extra_name]):
        api.post("events", id="e", session=session, item=extra_name, rating=5).expect_ok()
        for _ in range(2):
            api.rate(api.recommend(session=session, k=3), 0, 1 + index % 5).expect_ok()
    state = harness.redis.url if harness.redis else f"{harness.model}.state"
    exported = run_command(harness, "log", state, "--wait=0")
    rows = parse_csv(exported)
    assert {row["session"] for row in rows} > set(CELLS.values())
    assert {row["item"] for row in rows if row["type"] == "shown"} <= set(CELLS.values())
    (harness.directory / "log.csv").write_bytes(exported.encode())
    assert evaluate_log(harness, "log.csv") == evaluate_log(harness, state)


def test_a_log_with_verbatim_ids_round_trips(harness: ServerHarness) -> None:
    train_on_ids(harness, list(CELLS))
    header = "session,decision,time,position,item,rating,propensity,waiting,settled,type,request\n"
    cells_by_file = {
        "verbatim.csv": ["=1+1", "'=1+1", "'=RUN()", "@A1"],
        "escaped.csv": ["'=1+1", "''=1+1", "'=RUN()", "'@A1"],
    }
    for name, cells in cells_by_file.items():
        rows = (f"s,d1,1,{rank},{cell},{rank},0.{rank},0,2,shown,\n" for rank, cell in enumerate(cells, 1))
        (harness.directory / name).write_text(header + "".join(rows))
    assert evaluate_log(harness, "verbatim.csv") == evaluate_log(harness, "escaped.csv")
    assert evaluate_log(harness, "verbatim.csv")["steps"] == 4


def test_a_request_longer_than_a_row_round_trips(harness: ServerHarness) -> None:
    api = harness.start_server(explore=0.5).connect()
    only = ["i1", "i2", "i3", "i4", *(f"={'=é ' * 5}{number}" for number in range(38_000))]
    for session in "ab":
        slate = api.recommend(session=session, k=2, only=only)
        assert set(get_item_ids(slate)) < set(only)
        api.rate(slate, 0, 5).expect_ok()
    exported = run_command(harness, "log", f"{harness.model}.state", "--wait=0")
    assert not any(row["request"].startswith("=") for row in parse_csv(exported))
    (harness.directory / "log.csv").write_text(exported)
    assert evaluate_log(harness, "log.csv") == evaluate_log(harness, f"{harness.model}.state")
