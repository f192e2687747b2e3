"""Errors name options in the syntax of the interface that the caller uses."""

import subprocess

import pytest

import tpgr


def get_command_error(command, *arguments):
    result = subprocess.run([command, *arguments], capture_output=True, text=True)
    assert result.returncode == 2, result.stderr
    return result.stderr


def test_a_boolean_option_is_a_flag_or_a_keyword(command, ratings, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text(ratings.read_text() + "u1,i1,five\n")
    assert "pass --skip-bad-rows" in get_command_error(command, "inspect", log)
    with pytest.raises(tpgr.InputError, match="pass skip_bad_rows=True"):
        tpgr.inspect(log)


def test_a_range_error_names_a_flag_or_a_keyword(command, ratings, tmp_path):
    error = get_command_error(command, "train", ratings, "-o", tmp_path / "model", "--learning-rate=-1")
    assert "--learning-rate is -1" in error
    with pytest.raises(tpgr.InputError, match=r"^`learning_rate` is -1"):
        tpgr.train(ratings, learning_rate=-1)


def test_the_paper_preset_rejects_dimensions(ratings):
    with pytest.raises(tpgr.InputError, match='drop preset="paper"'):
        tpgr.train(ratings, preset="paper", dimensions=32)


def test_events_in_the_value_column_are_rejected_by_a_model_of_ratings(model, tmp_path):
    log = tmp_path / "events.csv"
    log.write_text("u1,i1,view\nu1,i2,buy\nu2,i1,view\n")
    with pytest.raises(tpgr.InputError, match="convert the events to ratings"):
        model.update(data=log)
