import os
from pathlib import Path
from typing import Any

from serving.client import Client, Json
from serving.processes import Daemon

CHROMIUM_FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    "--remote-debugging-pipe",  # A port would need the name localhost, which a minimal system cannot resolve.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1200,900",
]


class Browser:
    """Headless Chromium, restricted to loopback, driven over the WebDriver protocol."""

    def __init__(self, directory: Path) -> None:
        env = os.environ | {"HOME": str(directory)}
        self.driver = Daemon(["chromedriver", "--port=0"], r"started successfully on port (\d+)", env)
        self.client = Client(self.driver.port)
        self.client.connection.timeout = 60
        self.root = "/session"
        options = {"args": [*CHROMIUM_FLAGS, f"--user-data-dir={directory / 'profile'}"]}
        capabilities = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}}
        try:
            self.root += (
                "/" + self.send_command("", {"capabilities": {"alwaysMatch": capabilities}})["sessionId"]
            )
        except BaseException:
            self.driver.stop()
            raise

    def close(self) -> None:
        try:
            self.client.send("DELETE", self.root)
        finally:
            self.driver.stop()

    def send_command(self, path: str, body: Json | None = None) -> Any:
        return self.client.send("GET" if body is None else "POST", self.root + path, body).expect_ok()[
            "value"
        ]

    def open(self, url: str) -> None:
        self.send_command("/url", {"url": url})

    def find_element(self, selector: str) -> str:
        (reference,) = self.send_command("/element", {"using": "css selector", "value": selector}).values()
        return f"/element/{reference}"

    def click(self, selector: str) -> None:
        self.send_command(f"{self.find_element(selector)}/click", {})

    def type_text(self, selector: str, text: str) -> None:
        self.send_command(f"{self.find_element(selector)}/value", {"text": text})

    def get_texts(self, selector: str) -> list[str]:
        """Returns the text of each visible element that matches `selector`."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((element) => element.checkVisibility()).map((element) => element.textContent)"""
        return self.send_command("/execute/sync", {"script": script, "args": [selector]})

    def get_console_errors(self) -> list[str]:
        """Returns the exceptions, failed requests and CSP violations since the last call."""
        return [entry["message"] for entry in self.send_command("/se/log", {"type": "browser"})]
