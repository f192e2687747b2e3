"""Several files, archives and encodings reach the readers from Python."""

import zipfile
from pathlib import Path

import pytest

import tpgr


def test_a_list_of_paths_is_one_log(tmp_path: Path) -> None:
    (tmp_path / "a.csv").write_text("user,item,rating\nu,a,1\n")
    (tmp_path / "b.jsonl").write_text('{"item": "b", "user": "u", "rating": 5}\n')
    report = tpgr.inspect([tmp_path / "a.csv", str(tmp_path / "b.jsonl")])
    assert (report["rows"], report["users"], len(report["files"])) == (2, 1, 2)
    with pytest.raises(tpgr.InputError, match="check the path"):
        tpgr.inspect([tmp_path / "a.csv", tmp_path / "absent.csv"])


def test_an_archive_in_another_encoding(tmp_path: Path) -> None:
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("März.csv", "user,item\nu,é\n".encode("utf-16"))
    report = tpgr.inspect(tmp_path / "export.zip", encoding="utf-16")
    assert "export.zip:März.csv: zip, utf-16, comma-separated" in report["files"][0]
