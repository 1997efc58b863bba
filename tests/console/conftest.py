import shutil

import pytest
from console_support import console_for
from playwright.sync_api import expect, sync_playwright
from support import needs

expect.set_options(timeout=20_000)


@pytest.fixture
def console(ws):
    with console_for(ws.root) as started:
        yield started


@pytest.fixture(scope="module")  # While it lasts, no other event loop can run in this thread.
def browser():
    needs("chromium")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield launched
        launched.close()


@pytest.fixture
def page(browser, console):
    """The console's first page. No test may leave an error in the browser's console."""
    context = browser.new_context()
    page, problems = context.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: problems.append(dialog.dismiss() or "a script ran"))
    page.on("request", lambda r: r.url.startswith(console.origin) or problems.append(r.url))
    page.goto(console.url)
    yield page
    context.close()
    assert not problems
