"""Small files in the formats of public logs and exports, with the expected result for each."""

import csv
import io
import re
import shlex
from pathlib import Path

import pytest
from scipy import sparse
from workspace import Workspace

import tpgr

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture
def workspace(command, tmp_path):
    return Workspace(command, tmp_path)


def inspect_file(workspace, name, *options):
    summary = workspace.run_json("inspect", CASES / name, *options)
    return summary["feedback"], summary["rows"], summary["users"], summary["items"]


def get_error(workspace, *arguments):
    output, errors = workspace.run(*arguments, status=2)
    assert not output
    assert errors.count("\n") == 1
    return errors


def extract_first_options(error):
    """Returns the first options that the error message suggests."""
    return shlex.split(re.search(r"(?:pass(?: them:)?|as in) ((?:--[a-z-]+ [^ ]*[^ ,;\n] ?)+)", error)[1])


def recommend_rows(workspace, *options):
    return list(csv.DictReader(io.StringIO(workspace.run("recommend", "model", "-k", 50, *options)[0])))


def recommend_titles(workspace, *options):
    return {row["item"]: row["title"] for row in recommend_rows(workspace, *options)}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("amounts/fractional-hours.csv", ("counts", 63, 20, 9)),
        ("amounts/visits-mostly-one.tsv", ("counts", 600, 100, 30)),
        ("amounts/purchase-count.csv", ("counts", 6, 3, 3)),
        ("stray-value/session-offset.csv", ("likes", 18, 6, 7)),
        ("stray-value/category-one-event.csv", ("likes", 18, 6, 8)),
        ("lists/list-in-a-cell.csv", ("likes", 11, 4, 5)),
        ("column-order/item-first.csv", ("ratings", 30, 30, 3)),
        ("column-order/time-second.dat", ("likes", 12, 4, 6)),
        ("anonymous/mostly-na.csv", ("likes", 30, 10, 8)),
        ("refused/shop-orders.csv", ("counts", 4, 3, 3)),
        ("refused/plural-items.csv", ("likes", 3, 2, 2)),
        ("refused/sequence-columns.inter", ("likes", 3, 2, 3)),
        ("refused/hour-only-time.csv", ("likes", 3, 2, 2)),
    ],
)
def test_a_log_is_read_without_options(workspace, name, expected):
    assert inspect_file(workspace, name) == expected


@pytest.mark.parametrize(
    ("name", "phrases", "expected"),
    [
        ("amounts/signed-weights.csv", ["--scale -30:30"], ("ratings", 6, 2, 4)),
        ("amounts/zero-is-unrated.csv", ["--unrated 0", "--scale 0:10"], ("ratings", 125, 25, 15)),
        ("stray-value/event-codes.csv", ["--events"], ("events", 18, 6, 8)),
        ("stray-value/negative-events.csv", ["--events", "dislike=-1", "refund=-1"], ("events", 24, 12, 8)),
        ("matrix/zero-one.csv", ["--layout matrix"], ("likes", 13, 6, 5)),
        ("matrix/pivot-ids.csv", ["--layout matrix"], ("ratings", 8, 4, 4)),
        ("lists/one-line-per-user.txt", ["--layout sequences"], ("likes", 18, 5, 8)),
        ("lists/baskets.csv", ["--layout baskets"], ("likes", 14, 6, 5)),
        ("lists/nested-events.jsonl", ["--events"], ("events", 6, 3, 4)),
        ("refused/constant-last-column.csv", ["--events"], ("events", 16, 4, 4)),
        ("refused/feedback-type.jsonl", ["FeedbackType", "--events"], ("events", 4, 2, 3)),
    ],
)
def test_suggested_options_resolve_the_error(workspace, name, phrases, expected):
    error = get_error(workspace, "inspect", CASES / name)
    assert all(phrase in error for phrase in phrases), error
    assert inspect_file(workspace, name, *extract_first_options(error)) == expected


def test_a_constant_column_is_ignored(workspace):
    name = "refused/constant-last-column.csv"
    assert '"5"' not in get_error(workspace, "inspect", CASES / name)
    assert inspect_file(workspace, name, "--events", "purchase=0.5,play=1") == ("events", 16, 4, 4)


def test_a_shop_export_has_the_right_columns(workspace):
    assert (
        workspace.run_json("inspect", CASES / "refused/shop-orders.csv")["columns"]
        == "user=Email, item=Lineitem sku, value=Lineitem quantity, time=Created at"
    )


def test_top_items_have_the_most_play_hours(workspace):
    workspace.run("train", CASES / "amounts/fractional-hours.csv", "-o", "model")
    assert {row["item"] for row in recommend_rows(workspace)[:3]} == {"game4", "game5", "game6"}


@pytest.mark.parametrize("name", ["view_count", "num_clicks", "qty_ordered", "watch_time"])
def test_counts_are_inferred_from_column_name(workspace, name):
    (workspace / "log").write_text(f"user_id,item_id,{name}\nu1,tea,3\nu1,figs,2\nu2,tea,5\nu2,oats,4\n")
    assert workspace.run_json("inspect", "log")["feedback"] == "counts"


def test_a_small_sparse_matrix_holds_counts():
    assert tpgr.inspect(sparse.csr_matrix([[1, 0, 2, 1], [1, 1, 0, 0], [0, 3, 1, 1]]))["feedback"] == "counts"


def test_impression_lists_get_no_suggested_option(workspace):
    assert " --" not in get_error(workspace, "inspect", CASES / "lists/impressions.tsv")


@pytest.mark.parametrize(("name", "format_name"), [("ratings.parquet", "Parquet"), ("ratings.arff", "ARFF")])
def test_error_names_the_unsupported_format(workspace, name, format_name):
    assert format_name in get_error(workspace, "inspect", CASES / "refused" / name)


@pytest.mark.parametrize(
    ("name", "needs_options", "seen_items"),
    [("pairs.csv", True, {7, 9, 11}), ("named.csv", False, {7, 9, 11}), ("library.csv", False, {7, 9})],
)
def test_single_user_history_gives_one_list(workspace, name, needs_options, seen_items):
    workspace.train(CASES / "single-user/log.csv")
    options = ["--history", CASES / "single-user" / name]
    if needs_options:
        options += extract_first_options(get_error(workspace, "recommend", "model", *options))
    rows = recommend_rows(workspace, *options)
    assert len({row["user"] for row in rows}) == 1
    assert {int(row["item"]) for row in rows} == {*range(1, 10), 11, 12} - seen_items


def test_item_id_column_is_preferred_to_rank_column(workspace):
    workspace.train(CASES / "items/rank-first-log.csv", "--items", CASES / "items/rank-first.csv")
    assert recommend_titles(workspace) == {str(item): f"Title of item {item}" for item in range(1, 13)}


@pytest.mark.parametrize(
    ("name", "training_options", "rule", "expected"),
    [
        (
            "header-slug.csv",
            [],
            None,
            {"felt-hat": "Felt Hat", "sun-hat": "Sun Hat", "rope-belt": "Rope Belt"},
        ),
        ("variant-rows.csv", [], "Type=Hat", {"felt-hat": "Felt Hat", "sun-hat": "Sun Hat"}),
        ("comma-genres.csv", [], "genre=Comedy", {"1": "First", "2": "Second", "3": "Third"}),
        ("comma-genres.csv", [], "genre=COMEDY", {"1": "First", "2": "Second", "3": "Third"}),
        (
            "title-fourth.tsv",
            ["--item-columns", "title=4"],
            None,
            {"K1": "Local club wins the cup", "K2": "A record on the lake", "K3": "Ten ways with rye"},
        ),
    ],
)
def test_an_item_file_gives_titles_and_attributes(workspace, name, training_options, rule, expected):
    workspace.train("--items", CASES / "items" / name, *training_options)
    assert recommend_titles(workspace, *(["--where", rule] if rule else [])) == expected


def test_properties_in_long_format_are_all_kept(workspace):
    workspace.train("--items", CASES / "items/long-properties.csv")
    assert [row["item"] for row in recommend_rows(workspace, "--where", "categoryid=40")] == ["1"]


def test_a_bad_row_of_an_item_file_is_skipped_and_counted(workspace):
    arguments = ["train", CASES / "items/log.csv", "--items", CASES / "items/one-bad-row.csv", "-o", "model"]
    assert "one-bad-row.csv:3" in get_error(workspace, *arguments)
    assert "skipped 1 bad row(s)" in workspace.run(*arguments, "--skip-bad-rows")[1]
    assert recommend_titles(workspace) == {"1": "First", "2": "", "3": "Third"}
