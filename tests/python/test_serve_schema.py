import subprocess
import sys

from serving.fixtures import ServerHarness


def test_schemathesis_finds_no_failure_while_a_stalled_request_times_out(harness: ServerHarness) -> None:
    key = harness.env["TPGR_API_KEY"] = "a-key-for-the-schema-test"
    server = harness.start_server(explore=0.1)
    # Its ten-second transfer timeout expires while Schemathesis runs.
    stalled = server.connect()
    stalled.connection.request("POST", "/v1/recommend", b"{", {"Content-Length": "2"})

    options = ["--checks=all", "--max-examples=10", "--seed=1", "--generation-database=none", "--no-color"]
    arguments = ["run", f"{server.url}/openapi.json", f"--header=Authorization: Bearer {key}", *options]
    run = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", *arguments],
        cwd=harness.directory,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    stalled.receive().expect_error(408, "seconds")
