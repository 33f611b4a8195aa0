import functools
import shutil

import pytest
from playwright.sync_api import sync_playwright
from support.quick_boot import invoke

from gungnir_loop.ledger.store import Ledger


@pytest.fixture
def gungnir(host):
    return functools.partial(invoke, host)


@pytest.fixture
def ledger(host):
    with Ledger(host.home) as ledger:
        yield ledger


@pytest.fixture(scope="module")  # Playwright holds the thread's event loop for as long as it runs
def browser():
    chromium = shutil.which("chromium") or pytest.skip("needs `chromium` on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def open_report(browser, gungnir, host):
    """`gungnir report ARGUMENTS`, opened offline in Chromium, where it must stay inert."""
    context = browser.new_context(offline=True, bypass_csp=True)  # escaping alone must do
    surprises = []

    def open_report(*arguments):
        path = host.root / "the réport.html"
        ran = gungnir("report", *arguments, "-o", path)
        assert ran.exit_code == 0, ran.output
        page = context.new_page()
        page.on("request", lambda asked: asked.url != path.as_uri() and surprises.append(asked.url))
        page.on("console", lambda message: surprises.append(message.text))
        page.goto(path.as_uri())
        assert page.locator("script, img, iframe, [onerror], [onfocus]").count() == 0
        return page

    yield open_report
    context.close()
    assert surprises == []
