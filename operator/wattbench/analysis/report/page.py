"""The report: one HTML file that needs no outside resource, and reads whole without its script."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from wattbench.analysis.derive.points import SHAPE
from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.report import html, overview, scales
from wattbench.analysis.report.chart import Chart
from wattbench.analysis.report.configurations import configurations
from wattbench.analysis.report.costs import Costs
from wattbench.analysis.report.section import Section, Table
from wattbench.analysis.report.sections import SECTIONS
from wattbench.analysis.report.views import View, views
from wattbench.analysis.saving import save
from wattbench.analysis.sizing.demand import Demand
from wattbench.api.errors import InputError


class _Part(NamedTuple):
    section: Section
    charts: list[Chart]
    scales: scales.Scales
    tables: list[Table]
    models: list[str]  # that it says something of


def _part(section: Section, shown: Sequence[View]) -> _Part:
    charts, tables = list(section.charts(shown)), list(section.tables(shown))
    models = [*(chart.model for chart in charts), *(model for table in tables for model, *_ in table.rows)]
    return _Part(section, charts, scales.fit(charts), tables, list(dict.fromkeys(models)))


def render(results: Derived, at: Mapping[str, float], demand: Demand | None) -> str:
    shown = views(results, at)
    measured = any(view.of("points") for view in shown)
    shape = {axis: value for axis, value in at.items() if axis in SHAPE}
    costs = Costs(results, replace(demand, at=shape)) if demand else None
    sections = [*([costs.section] if costs else []), *SECTIONS.values()]
    parts = [part for section in sections if measured and (part := _part(section, shown)).models]
    return html.render(
        "report.html",
        **overview.overview(results, shown, costs),
        parts=parts,
        widths=sorted({table.pixels for part in parts for table in part.tables}),
        models={model: index for index, model in enumerate(dict.fromkeys(view.model for view in shown))},
        configurations=[(view.model, each) for view in shown for each in configurations(view)],
        script=html.render("page.js"),
        version=metadata.version("wattbench"),
    )


def write(results: Derived, out: str | os.PathLike[str], at: Mapping[str, float], demand: Demand | None = None) -> Path:
    """An earlier report is replaced only by a whole new one."""
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"{path} is not the name of an HTML file; give one such as report.html")
    save(path, render(results, at, demand).encode())
    return path
