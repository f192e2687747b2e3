from collections.abc import Iterator

import pytest
from serving.browser import Browser
from serving.fixtures import MARKUP, ServerHarness
from serving.processes import wait_until


@pytest.fixture(scope="module")
def browser(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


def wait_for_next_item(browser: Browser, last: str | None = None) -> str:
    wait_until(lambda: browser.get_texts("#item") not in ([], [last]))
    return browser.get_texts("#item")[0]


def test_a_session_runs_and_titles_are_not_parsed_as_html(harness: ServerHarness, browser: Browser) -> None:
    server = harness.start_server()
    api = server.connect()
    browser.open(server.url)
    items = [wait_for_next_item(browser)]
    assert browser.get_texts("#title") == [f"Song {items[0][1:]} {MARKUP}"]

    path = api.recommend(k=1, explain=True)["items"][0]["path"]
    assert browser.get_texts("#path .label") == [
        f"Level {level}: branch {step['child'] + 1} of {step['children']}"
        for level, step in enumerate(path, 1)
    ]
    shown = [float(text.removesuffix("%")) / 100 for text in browser.get_texts("#path b")]
    assert shown == pytest.approx([step["probability"] for step in path], rel=0.01)
    assert browser.get_texts("#probability") == ["100%"]

    for button in ("#like", "#dislike", "#skip"):
        browser.click(button)
        items.append(wait_for_next_item(browser, items[-1]))
    browser.type_text("body", "l")
    items.append(wait_for_next_item(browser, items[-1]))
    session = browser.get_texts("#session")[0].removeprefix("Session ")
    assert api.get_history(session) == list(zip(items, [5, 1, None, 5, None], strict=True))
    assert browser.get_texts("#history .reaction") == ["liked", "skipped", "disliked", "liked"]
    assert browser.get_texts("#history .name") == [
        f"Song {item[1:]} {MARKUP}" for item in reversed(items[:4])
    ]
    assert browser.get_texts("img, #title *, .name *") == []

    browser.click("#new-session")
    assert wait_for_next_item(browser, items[-1]) == items[0]
    assert browser.get_texts("#history li") == []
    assert browser.get_console_errors() == []


def test_the_page_asks_for_the_key_and_reports_an_unreachable_server(
    harness: ServerHarness, browser: Browser
) -> None:
    harness.env["TPGR_API_KEY"] = "a-key-for-the-page-test"
    server = harness.start_server()
    browser.open(server.url)
    wait_until(lambda: browser.get_texts("#key-form"))
    assert browser.get_texts("main, #error") == []
    browser.type_text("#key", "wrong\n")
    wait_until(lambda: browser.get_texts("#error"))
    browser.type_text("#key", harness.env["TPGR_API_KEY"] + "\n")
    wait_for_next_item(browser)
    assert browser.get_texts("#key-form, #error") == []

    server.stop()
    browser.click("#like")
    wait_until(lambda: browser.get_texts("#error"))
    assert browser.get_texts("#history li") == []
    browser.get_console_errors()
