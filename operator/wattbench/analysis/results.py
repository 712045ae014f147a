"""What `wattbench.load` returns: the tables, and what can be done with them."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from wattbench.analysis import export
from wattbench.analysis.compare import comparison
from wattbench.analysis.derive.tables import DERIVED, Derived
from wattbench.analysis.sizing import size
from wattbench.analysis.sizing.demand import Demand
from wattbench.results.schema import SCHEMAS

if TYPE_CHECKING:
    from wattbench.analysis.report.figures import Figures
    from wattbench.analysis.sizing.demand_file import Source
    from wattbench.analysis.sizing.fleet import Fleet


class Results(Derived):
    def size(self, **demand: Any) -> pd.DataFrame:
        """What each target needs for a demand, as in `size(users=500, duty=0.4)`. The keywords are `Demand`'s."""
        return size.size(self, Demand(**demand))

    def fleet(self, demand: "Source", **terms: Any) -> "Fleet":
        """A plan for many models, from a file or rows, as in `fleet("demand.csv", max_kw=20)`. See `fleet.Terms`."""
        from wattbench.analysis.sizing import fleet

        return fleet.fleet(self, demand, fleet.Terms(**terms))

    def compare(
        self, new: "Results", *, threshold: float = 0.05, metrics: Sequence[str] | None = None
    ) -> comparison.Comparison:
        """Holds `new` to these results."""
        return comparison.compare(self, new, threshold=threshold, metrics=metrics)

    def export(self, out: str | os.PathLike[str], table: str = "cells", *, decimal_comma: bool = False) -> None:
        """Writes a stored or derived table as CSV for a spreadsheet."""
        for warning in export.write(export.table(self, table), out, decimal_comma=decimal_comma):
            warnings.warn(warning, stacklevel=2)

    def figures(self, *sections: str, model: str | None = None, at: Mapping[str, float] | None = None) -> "Figures":
        """The report's matplotlib figures: all of them, or those of some sections, such as "load", or of one model."""
        from wattbench.analysis.report import figures

        return figures.figures(self, sections, model, at or {})

    def report(self, out: str | os.PathLike[str], *, at: Mapping[str, float] | None = None, **demand: Any) -> Path:
        """Writes the report as one HTML file, and returns its path. With the keywords of `size`, it has the costs."""
        from wattbench.analysis.report import page

        return page.write(self, out, at or {}, Demand(**demand) if demand else None)

    def _repr_html_(self) -> str:
        from wattbench.analysis.report import overview

        return overview.display(self, list(SCHEMAS), DERIVED)
