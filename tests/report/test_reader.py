"""What a reader does with the page: chooses a model, sorts, hovers and scrolls."""

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select

from tests.report import studies
from tests.report.browser import faults, resize, visit
from tests.synthetic import Series


def shown(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].filter(each => each.checkVisibility())"
    return browser.execute_script(script + ".map(each => each.innerText)", selector)


def choose(browser, model):
    Select(browser.find_element("id", "model")).select_by_visible_text(model)


@pytest.mark.parametrize("script", [True, False])
def test_choosing_a_model_narrows_the_banner_the_menu_and_the_sections(browser, show, showcase, tmp_path, script):
    show(showcase)
    if not script:  # as a mail program shows it
        page = tmp_path / "report.html"
        page.write_text(page.read_text().partition("<script>")[0])
        visit(browser, page)
    assert "WrongAnswers" in shown(browser, ".banner")[0]
    choose(browser, "rag")
    assert shown(browser, ".banner") == ["Every target shown here finished, and no cell was flagged."]
    assert shown(browser, "#answer .facts")[0].startswith("1 model · 1 target · 1 cell")
    assert shown(browser, "nav a") == ["Answer", "Terms", "Load", "Efficiency", "Power", "Workflow", "Configuration"]
    assert len(shown(browser, "section")) == 7
    assert not any(other in shown(browser, "main")[0] for other in ("agent", "encoder", "Capacity\n"))
    choose(browser, "agent")
    (banner,) = shown(browser, ".banner")
    assert "WrongAnswers (1 target)" in banner


def test_the_chosen_model_is_in_the_address_and_outlasts_a_reload(browser, show, tmp_path):
    show(studies.marked_up(tmp_path / "results"))
    choose(browser, studies.MARKUP)
    address = browser.current_url
    for again in (browser.refresh, lambda: (browser.get("about:blank"), browser.get(address))):
        again()
        assert [text.split("\n")[0] for text in shown(browser, ".answer tbody th")] == [studies.MARKUP]


@pytest.mark.parametrize("width", [390, 1440])
def test_a_table_sorts_by_value_with_what_is_missing_last(browser, show, tmp_path, width):
    for name, speed in {"x10": 1200, "x9": 95.5, "x2": None, "x1": 300}.items():
        series = Series(tmp_path / "results", f"m.{name}")
        series.cell(speed) if speed else series.attempt("Failed")
    show(tmp_path / "results")
    resize(browser, width, 900)

    def by(heading):
        browser.find_element("xpath", f"//*[@id='load']//button[.='{heading}']").click()
        return [text.split()[0] for text in shown(browser, "#load td:first-child")]

    assert by("Tokens/s") == ["m.x9", "m.x1", "m.x10", "m.x2"]
    assert by("Tokens/s") == ["m.x10", "m.x1", "m.x9", "m.x2"]
    assert by("Target") == ["m.x1", "m.x2", "m.x9", "m.x10"]


def test_hovering_gives_the_exact_value(browser, show, tmp_path):
    series = Series(tmp_path / "results", "m.<b>")
    series.cell(1234.5678, 300, concurrency=1)
    series.cell(2000, 300, concurrency=2)
    series.attempt()
    show(tmp_path / "results")
    for selector, words in {
        "#load .plot use": "<b>, concurrency 1, 200 output tokens\n1,234.57 tokens/s\n1 repeat",
        "#efficiency .area": "<b>, concurrency 2, 200 output tokens\n6.66667 tokens/J\n300 W\n1 repeat",
    }.items():
        mark = browser.find_element("css selector", selector)
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", mark)
        ActionChains(browser, 0).move_to_element(mark).perform()
        assert shown(browser, "#tip") == [words]


def test_a_long_table_keeps_its_headings_in_sight_at_every_width(browser, show, tmp_path):
    show(studies.crowded(tmp_path / "results"))
    for width in (1000, 1250):
        resize(browser, width, 500)
        assert faults(browser) == []
    top = browser.execute_script("""
        const table = document.querySelector("#load details table");
        table.rows[50].scrollIntoView();
        return table.tHead.getBoundingClientRect().top - document.querySelector("nav").getBoundingClientRect().bottom
    """)
    assert top == pytest.approx(0, abs=1)
