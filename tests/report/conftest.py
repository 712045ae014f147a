import pytest

import wattbench
from tests import synthetic
from tests.report.browser import HEIGHT, WIDTH, firefox, prefer, resize, visit


@pytest.fixture(scope="package")
def running_browser():
    with firefox() as driver:
        yield driver


@pytest.fixture
def browser(running_browser):
    resize(running_browser, WIDTH, HEIGHT)
    prefer(running_browser, "light")
    return running_browser


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report of a folder. What it returns gives the text of each element that a selector finds."""

    def open_report(results, **options):
        assert visit(browser, wattbench.load(results).report(tmp_path / "report.html", **options)) == []
        return lambda selector: browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent.trim())", selector
        )

    return open_report


@pytest.fixture(scope="session")
def showcase(tmp_path_factory):
    """Results with data for most sections."""
    return synthetic.showcase(tmp_path_factory.mktemp("showcase"))
