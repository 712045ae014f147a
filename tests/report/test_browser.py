"""The report as Firefox shows it, offline."""

import json

import pytest

import wattbench
from tests import builders, synthetic
from tests.devices import granite
from tests.fakes import nvml
from tests.report import studies
from tests.report.browser import HEIGHT, visit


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


def test_sections_show_with_a_clean_console_and_nothing_to_fetch(browser, show, showcase):
    texts = show(showcase)
    drawn = ["load", "efficiency", "frontier", "matrix", "power", "scaling", "workflow", "cold_start", "quality"]
    assert [name for name in sections(browser) if name in drawn] == drawn
    assert all(texts(f"#{section} figure") for section in drawn)
    assert texts("[src], [*|href]:not([*|href^='#'], [href^='data:'])") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.execute_script("return [...document.links].every(link => document.querySelector(link.hash))")


@pytest.mark.parametrize("study", [studies.many_models, studies.crowded])
def test_the_answer_for_24_targets_is_on_the_first_screen(browser, show, tmp_path, study):
    texts = show(study(tmp_path / "results"))
    assert "24 targets" in texts(".facts")[0]
    assert browser.execute_script("return document.querySelector('#answer').getBoundingClientRect().bottom") < HEIGHT


def test_markup_in_names_answers_and_messages_stays_text(browser, show, tmp_path):
    texts = show(studies.marked_up(tmp_path / "results"))
    assert texts("main script, img, u, i:not([class]), pre h1") == []
    assert browser.title.startswith(studies.SCRIPT)
    assert studies.MARKUP in texts(".answer th")[4]
    assert studies.MARKUP in texts("option")
    assert {studies.MARKUP, "_$a$<b>", "$\\b$&lt;"} <= set(texts("#load figure :is(b, li)"))
    for section in ("efficiency", "cold_start", "quality"):
        assert {"_$a$<b>", "$\\b$&lt;"} <= set(texts(f"#{section} .label"))
    assert "_$c$<i>: _$c$<i>-0" in texts("#power li")
    assert "_$d$<u>" in texts("#workflow li")
    assert {studies.SCRIPT, studies.MARKUP} <= set(texts("#quality td"))
    assert all(studies.SCRIPT in text for text in texts("#cautions li"))
    assert json.loads(texts("#configuration pre")[1]) == {"args": ["</pre><h1>big</h1>"]}


def test_sections_without_data_are_left_out(browser, show, tmp_path):
    series = synthetic.Series(tmp_path / "results")
    series.cell()
    series.attempt()
    texts = show(tmp_path / "results")
    assert sections(browser) == ["answer", "terms", "load", "configuration"]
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
    assert {"embed", "reply", "Utilisation of each device, %", *devices} <= set(texts("#workflow :is(li, p)"))
    assert devices <= set(texts("#power li"))
    assert "SLO limit" in texts("#load li")
    assert "concurrency 5 or more" in texts("#load td")
    assert "server.py" in texts("#configuration pre")[0]


def test_wrong_answers_are_marked_wherever_a_target_has_figures(show, showcase):
    texts = show(showcase)
    rows = [text for text in texts(":is(#load, #scaling) td:first-child") if text.startswith("agent.h100-x4")]
    assert len(rows) > 3
    assert all("WrongAnswers" in row for row in rows)
    assert "28, wrong answers" in texts("#scaling text")


def test_a_target_with_no_knee_keeps_its_row_of_capacity(show, tmp_path):
    for name, slots in {"bends": 2, "straight": 64}.items():
        series = synthetic.Series(tmp_path / "results", f"m.{name}")
        series.sweep(slots, [1, 2, 4], slo_s=None)
        series.attempt()
    texts = show(tmp_path / "results")
    assert texts("td:first-child:has(~ [data-heading='Peak requests/s'])") == [
        "m.bends",
        "m.straightno knee within the measured loads",
    ]


def test_the_first_screen_names_a_cpu_and_its_engines(show, tmp_path):
    texts = show(studies.engines(tmp_path / "results"))
    assert "vllm: AMD EPYC 7763 64-Core Processor with vLLM" in texts(".hardware")[0]
    assert texts(".answer .figure")[-1] == "CPU only"
    assert set(texts("[data-heading=Devices]")) == {"CPU"}
    assert {"TTFT:", "TPOT:", "Knee:", "Cell:"} <= set(texts("#terms b"))


def test_a_target_on_several_nodes_says_so_and_shows_each(show, tmp_path):
    texts = show(studies.nodes(tmp_path / "results"))
    assert texts(".answer small")[0].startswith("8 devices on 4 nodes")
    assert texts("#nodes [data-heading='Share of requests']") == ["50.0%"] * 2 + ["28.6%"] * 3 + ["14.3%"]
    assert texts("#nodes [data-heading='Median latency, s']")[-2:] == ["2.00", "4.00"]
