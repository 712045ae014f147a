"""Headless Firefox with no network. For a screenshot: python -m tests.report.browser FILE.html OUT.png [WxH] [dark]"""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

WIDTH, HEIGHT = 1280, 800


@contextmanager
def firefox():
    cache = Path(os.environ.get("WATTBENCH_CACHE", Path(__file__).parents[2] / ".cache"))
    prefix = Path(os.environ.get("WATTBENCH_TEST_BROWSER", cache / "tools/browser"))
    if not (prefix / "bin/geckodriver").exists():
        raise RuntimeError(f"there is no browser in {prefix}; run scripts/test, which installs it")
    options = webdriver.FirefoxOptions()
    options.binary_location = str(prefix / "bin/FirefoxApp/firefox")
    options.enable_bidi = True
    options.add_argument("--headless")
    options.add_argument("--offline")
    options.set_preference("network.dns.disabled", True)
    env = os.environ | {"LD_LIBRARY_PATH": str(prefix / "lib"), "FONTCONFIG_PATH": str(prefix / "etc/fonts")}
    # Only the browser's own context can read all that its console shows.
    service = webdriver.FirefoxService(str(prefix / "bin/geckodriver"), service_args=["--allow-system-access"], env=env)
    with webdriver.Firefox(options, service) as driver:
        resize(driver, WIDTH, HEIGHT)
        yield driver


def visit(driver, path):
    """Opens a file, and returns the errors and warnings that the console has about it."""
    url = Path(path).absolute().as_uri()
    driver.get(url)
    with driver.context(driver.CONTEXT_CHROME):
        messages = driver.execute_script("return Services.console.getMessageArray().map(entry => entry.message)")
    return [message for message in messages if url in message]


def resize(driver, width, height):
    driver.browsing_context.set_viewport(driver.current_window_handle, {"width": width, "height": height})


def faults(driver):
    """The text on the page that cannot be read, with the reason."""
    return driver.execute_script(Path(__file__).with_name("faults.js").read_text())


def prefer(driver, scheme):
    """Sets the reader's colour scheme, as the browser's own settings do."""
    setting = "Services.prefs.setIntPref('layout.css.prefers-color-scheme.content-override', arguments[0])"
    with driver.context(driver.CONTEXT_CHROME):
        driver.execute_script(setting, ["dark", "light"].index(scheme))
    is_dark = "return matchMedia('(prefers-color-scheme: dark)').matches"
    WebDriverWait(driver, 10, 0.02).until(lambda _: driver.execute_script(is_dark) == (scheme == "dark"))


if __name__ == "__main__":
    page, picture, *options = sys.argv[1:]
    with firefox() as browser:
        visit(browser, page)
        for option in options:
            if option == "dark":
                prefer(browser, option)
            else:
                resize(browser, *map(int, option.split("x")))
        browser.save_screenshot(picture)
