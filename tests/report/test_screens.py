"""Nothing is cut off, hidden or faint: on a phone and on a wide screen, in light and in dark."""

import itertools

import pytest

import wattbench
from tests import synthetic
from tests.analysis.nights import nights
from tests.report import studies
from tests.report.browser import faults, prefer, resize, visit
from tests.tune.folders import tuned

PRICES = {"users": 5000, "kwh_price": 0.12, "co2": 400}
STUDIES = {
    "every section": (synthetic.showcase, PRICES),
    "twelve models": (studies.many_models, PRICES | {"card_prices": {"a100": 1.8, "qaic": 0.6}}),
    "24 variants": (studies.crowded, {"users": 500}),
    "markup": (studies.marked_up, {}),
    "long names and a wide matrix": (studies.sprawling, {}),
    "engines on a CPU": (studies.engines, {"users": 20}),
    "several nodes": (studies.nodes, {"users": 500}),
    "a mix": (studies.mix, {"users": 500}),
    "a tune": (tuned, {"users": 500}),
    "nights": (lambda root: nights(root, together=True) and root, {}),
}


@pytest.mark.parametrize("study", STUDIES)
def test_all_text_can_be_read(browser, tmp_path, study):
    build, demand = STUDIES[study]
    assert visit(browser, wattbench.load(build(tmp_path / "results")).report(tmp_path / "report.html", **demand)) == []
    for width, scheme in itertools.product([390, 1440], ["light", "dark"]):
        resize(browser, width, 900)
        prefer(browser, scheme)
        paper = browser.execute_script("return getComputedStyle(document.body).backgroundColor")
        assert (paper == "rgb(255, 255, 255)") == (scheme == "light")
        assert faults(browser) == [], f"at {width} px, {scheme}"


def test_the_check_finds_what_is_wrong(browser, tmp_path):
    (tmp_path / "bad.html").write_text(
        "<!DOCTYPE html><meta charset=utf-8><body style='background: white'><p>sound</p>"
        "<div style='width: 9px; overflow: auto'>28</div><p style='color: #ccc'>pale</p>"
        "<figure><svg><text y=20>one</text><text y=22>two</text></svg></figure><p style='width: 200vw'>wide"
    )
    visit(browser, tmp_path / "bad.html")
    assert faults(browser) == ["the page scrolls sideways", "cut off: 28", "faint: pale", "overlap: two | one"]
