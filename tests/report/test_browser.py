"""The report as Firefox shows it, offline."""

import json

import pytest
from selenium.webdriver.support.select import Select

import wattbench
from tests import builders, synthetic
from tests.devices import granite
from tests.fakes import nvml
from tests.report import studies
from tests.report.browser import HEIGHT, visit
from wattbench.analysis.report.sections import SECTIONS

# Labels that leave their figure, and pairs that overlap by more than their line spacing.
COLLISIONS = """
const found = [];
for (const svg of document.querySelectorAll("figure svg")) {
  const frame = svg.getBoundingClientRect();
  const boxes = [...svg.querySelectorAll("text")].map(text => [text.textContent, text.getBoundingClientRect()]);
  boxes.forEach(([words, box], index) => {
    if (box.left < frame.left - 3 || box.right > frame.right + 3) found.push(words);
    for (const [other, near] of boxes.slice(0, index))
      if (Math.min(box.right, near.right) - Math.max(box.left, near.left) > 4
          && Math.min(box.bottom, near.bottom) - Math.max(box.top, near.top) > 6) found.push(words + " | " + other);
  });
}
return found;
"""


@pytest.fixture
def show(browser, tmp_path):
    def open_report(results, **options):
        assert visit(browser, wattbench.load(results).report(tmp_path / "report.html", **options)) == []
        return lambda selector: browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent.trim())", selector
        )

    return open_report


def sections(browser):
    return [section.get_attribute("id") for section in browser.find_elements("css selector", "section")]


def test_the_browser_is_offline_and_its_console_is_read(browser, showcase, tmp_path):
    page = wattbench.load(showcase).report(tmp_path / "spoiled.html", at={"batch_size": 8})
    spoilers = '<script>document.title = "run"</script><svg><rect width="nan"/></svg></main>'
    page.write_text(page.read_text().replace("</main>", spoilers))
    messages = " ".join(visit(browser, page))
    assert browser.execute_script("return navigator.onLine") is False
    assert "script-src" in messages
    assert "nan" in messages
    assert browser.title != "run"


def test_every_section_shows_with_a_clean_console_and_nothing_to_fetch(browser, show, showcase):
    texts = show(showcase)
    assert sections(browser) == ["answer", "cautions", *SECTIONS, "configuration"]
    assert all(texts(f"#{section} figure svg") for section in SECTIONS)
    assert texts("script, [src], [*|href]:not([*|href^='#'], [href^='data:'])") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.execute_script("return [...document.links].every(link => document.querySelector(link.hash))")
    assert browser.execute_script(COLLISIONS) == []


def test_choosing_a_model_hides_the_others(browser, show, showcase):
    show(showcase)
    Select(browser.find_element("id", "model")).select_by_visible_text("rag")
    seen = browser.find_element("css selector", "main").text.partition("What undermines it")
    assert "rag" in seen[0]
    assert "agent" not in seen[0]
    figures = [each for each in browser.find_elements("css selector", "figure") if each.is_displayed()]
    assert {figure.get_attribute("aria-label").partition(":")[0] for figure in figures} == {"rag"}


@pytest.mark.parametrize("study", [studies.many_models, studies.crowded])
def test_the_answer_for_24_targets_is_on_the_first_screen(browser, show, tmp_path, study):
    texts = show(study(tmp_path / "results"))
    assert "24 targets" in texts(".facts")[0]
    assert browser.execute_script("return document.querySelector('#answer').getBoundingClientRect().bottom") < HEIGHT
    boxes = "[document.documentElement, ...document.querySelectorAll('.scroll')]"
    assert browser.execute_script(f"return {boxes}.every(box => box.scrollWidth <= box.clientWidth)")
    assert browser.execute_script(COLLISIONS) == []


def test_markup_in_names_answers_and_messages_stays_text(browser, show, tmp_path):
    texts = show(studies.marked_up(tmp_path / "results"))
    assert texts("script, img, u, i, pre h1") == []
    assert browser.title.startswith(studies.SCRIPT)
    assert studies.MARKUP in texts(".answer th")[4]
    assert studies.MARKUP in texts("option")
    assert {studies.MARKUP, "_$a$<b>", "$\\b$&lt;"} <= set(texts("#load svg text"))
    for section in ("efficiency", "cold_start", "quality"):
        assert {"_$a$<b>", "$\\b$&lt;"} <= set(texts(f"#{section} svg text"))
    assert "_$c$<i>: _$c$<i>-0" in texts("#power svg text")
    assert "_$d$<u>" in texts("#workflow svg text")
    assert {studies.SCRIPT, studies.MARKUP} <= set(texts("#quality td"))
    assert all(studies.SCRIPT in text for text in texts("#cautions li"))
    assert json.loads(texts("#configuration pre")[1]) == {"args": ["</pre><h1>big</h1>"]}


def test_sections_without_data_are_left_out(browser, show, tmp_path):
    series = synthetic.Series(tmp_path / "results")
    series.cell()
    series.attempt()
    texts = show(tmp_path / "results")
    assert sections(browser) == ["answer", "load", "configuration"]
    assert texts(".answer thead th") == ["Model", "Fastest"]
    assert "no SLO was set · no power was measured" in texts(".answer caption")[0]


def test_a_real_run_with_a_workflow_a_search_and_power(browser, show, wattbench, tmp_path):
    """A busy machine spoils these cells, and they must then still be drawn."""
    manifest = builders.manifest(
        accelerators=[{"name": "gpu", "vendor": "NVIDIA", "server": granite.server("--ttft", 0.1)}],
        models=[{"name": "m", "source": "m", "variants": [{"name": "two", "accelerator": "gpu", "devices": 2}]}],
        workload={
            "concurrency": None,
            "minDurationSeconds": 1.2,
            "steps": [{"name": "embed", "api": "Embeddings"}, {"name": "reply", "repeat": 2}],
        },
        slo={"latencySeconds": 60, "percentile": 80},
        search={"maxConcurrency": 5},
    )
    (tmp_path / "run.yaml").write_text(json.dumps(manifest))
    env = nvml.build(tmp_path / "nvml") | {"STANDIN_GPUS": "2", "STANDIN_STATE": str(tmp_path / "state")}
    done = wattbench("run", "run.yaml", "--out", "results", env=env)
    assert done.returncode == 0, done.stderr
    texts = show(tmp_path / "results")
    devices = {nvml.uuid(index)[:12] for index in range(2)}
    assert {"embed", "reply", "Utilisation of each device, %", *devices} <= set(texts("#workflow svg text"))
    assert devices <= set(texts("#power svg text"))
    assert "SLO limit" in texts("#load svg text")
    assert "concurrency 5 or more" in texts("#load td")
    assert "server.py" in texts("#configuration pre")[0]
