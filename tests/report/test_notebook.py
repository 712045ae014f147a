import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat

import wattbench
from tests.report import studies
from tests.report.browser import visit
from tests.synthetic import Series
from wattbench.analysis.report.sections import SECTIONS

NOTEBOOK = Path(__file__).parents[2] / "notebooks/explore.ipynb"


def test_the_example_runs_and_shows_the_answer_tables_and_figures(showcase, tmp_path):
    copy = tmp_path / NOTEBOOK.name
    copy.write_bytes(NOTEBOOK.read_bytes())
    env = os.environ | {"WATTBENCH_RESULTS": str(showcase), "JUPYTER_DATA_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "jupyter", "execute", "--inplace", copy], env=env, check=True)
    outputs = [output for cell in nbformat.read(copy, 4).cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.output_type == "stream"] == []
    overview, points, findings, _, figures, figure, requests, sized, _ = (output.data for output in outputs)
    assert "Smallest that meets the SLO" in overview["text/html"]
    assert "agent.h100-x1" in points["text/html"]
    assert "WrongAnswers" in findings["text/html"]
    assert figures["text/html"].count("<svg") == 5
    assert "Throughput on our cluster" in figure["image/svg+xml"]
    assert "rag.h100" in requests["text/html"]
    assert "agent.h100-x2" in sized["text/html"]
    assert {"load.png", "report.html"} <= {file.name for file in tmp_path.iterdir()}


def test_markup_stays_text_in_a_notebook_which_has_no_policy_to_stop_it(browser, tmp_path):
    results = wattbench.load(studies.marked_up(tmp_path / "results"))
    shown = results._repr_html_() + results.figures("load", "cold_start")._repr_html_()
    (tmp_path / "cell.html").write_text(f'<!DOCTYPE html><meta charset="utf-8">{shown}', "utf-8")
    assert visit(browser, tmp_path / "cell.html") == []
    assert browser.find_elements("css selector", "script, img") == []
    assert studies.MARKUP in browser.find_element("css selector", ".answer").text
    # Jupyter would typeset what stands between two dollar signs.
    assert browser.find_elements("css selector", "body > div:not(.tex2jax_ignore.mathjax_ignore)") == []


def test_the_example_in_the_docs_runs(tmp_path, monkeypatch):
    page = (NOTEBOOK.parents[1] / "docs/report.md").read_text()
    Series(tmp_path / "results/first", "qwen.a100").sweep(2, [1, 2, 4], watts=100)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert (tmp_path / "load.pdf").read_bytes().startswith(b"%PDF")
    assert re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE) == list(SECTIONS)
