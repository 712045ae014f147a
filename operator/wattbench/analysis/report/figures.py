"""The report's charts as matplotlib figures, for notebooks."""

from collections.abc import Mapping, Sequence

from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.report import html, plotted, scales
from wattbench.analysis.report.sections import SECTIONS
from wattbench.analysis.report.views import views
from wattbench.api.errors import InputError


class Figures(list[plotted.Figure]):
    """A list of matplotlib figures that a notebook displays whole."""

    def _repr_html_(self) -> str:
        return html.render("figures.html", charts=self)


def figures(results: Derived, sections: Sequence[str], model: str | None, at: Mapping[str, float]) -> Figures:
    if unknown := [section for section in sections if section not in SECTIONS]:
        raise InputError(f"there is no section {unknown[0]!r}; the sections are {', '.join(SECTIONS)}")
    every = views(results, at)
    shown = [view for view in every if model in (None, view.model)]
    if every and not shown:
        raise InputError(f"there is no model {model!r}; the models are {', '.join(sorted({v.model for v in every}))}")
    found = Figures()
    for section in sections or SECTIONS:
        charts = list(SECTIONS[section].charts(shown))
        fitted = scales.fit(charts)
        found += [plotted.draw(chart, fitted) for chart in charts]
    return found
