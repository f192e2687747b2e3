"""Runs the tutorial's commands, and checks the links of the manual."""

import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def write_movielens_archive(directory):
    """Writes a small synthetic replacement for the tutorial's download, with the ids that it uses."""
    random = np.random.default_rng(1)
    movies = [260, 1196, 1721, *range(1, 58)]
    genres = ["Action|Sci-Fi", "Animation", "Drama"]
    content = directory / "download/ml-latest-small"
    content.mkdir(parents=True)
    (content / "movies.csv").write_text(
        "movieId,title,genres\n" + "".join(f"{movie},Film {movie},{genres[movie % 3]}\n" for movie in movies)
    )
    (content / "ratings.csv").write_text(
        "userId,movieId,rating,timestamp\n"
        + "".join(
            f"{user},{movie},{random.integers(1, 11) / 2},{964_982_703 + step}\n"
            for user in range(1, 31)
            for step, movie in enumerate(random.choice(movies, 20, replace=False))
        )
    )
    shutil.make_archive(directory / "ml-latest-small", "zip", content.parent)


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def test_tutorial_commands_succeed(command, tmp_path):
    tutorial = (REPOSITORY / "docs/tutorial.md").read_text().replace("8080", str(find_free_port()))
    download, *commands = re.findall(r"^\$ (.*)", tutorial, re.MULTILINE)
    assert download.endswith("/ml-latest-small.zip")
    write_movielens_archive(tmp_path)
    # `curl -s` exits with 0 on an HTTP error unless it is configured with `fail`.
    (tmp_path / ".curlrc").write_text("fail\n")

    with subprocess.Popen(
        ["bash", "-euo", "pipefail", "-c", "\n".join(commands)],
        cwd=tmp_path,
        env={"PATH": f"{command.parent}:{os.environ['PATH']}", "CURL_HOME": str(tmp_path)},
        stdout=(tmp_path / "output").open("w"),
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as shell:
        try:
            status = shell.wait(timeout=240)
        finally:
            with suppress(ProcessLookupError):  # After a failure, the service is still running.
                os.killpg(shell.pid, signal.SIGKILL)

    output = (tmp_path / "output").read_text()
    assert status == 0, output
    assert len(re.findall(r"^u1,\d,", output, re.MULTILINE)) == 4 + 3, output
    assert '{"changed":true}' in output
    assert re.search(r"^s1,1,\d+,5,", output, re.MULTILINE), output


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"
