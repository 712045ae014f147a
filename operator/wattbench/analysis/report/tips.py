"""The exact values that a chart shows on hover."""

import math

from wattbench.analysis.report.views import Row, View, place
from wattbench.analysis.text import count, remarks


def precise(value: float) -> str:
    """Six significant digits, and never an exponent."""
    decimals = max(0, 5 - math.floor(math.log10(abs(value)))) if value and math.isfinite(value) else 0
    return f"{value:,.{decimals}f}".rstrip("0").rstrip(".") if decimals else f"{value:,.0f}"


def point(view: View, row: Row, units: dict[str, str]) -> str:
    """Whose point it is, its load, the metrics that are the keys of `units`, and what is wrong with it."""
    lines = [", ".join(filter(None, [view.label(row["name"]), place(row)]))]
    for metric, unit in units.items():
        half = row[f"{metric}_ci"]
        lines.append(precise(row[metric]) + (f" ± {precise(half)}" if math.isfinite(half) else "") + f" {unit}")
    verdict = "invalid" if not row["valid"] else row["slo_met"] is False and "misses the SLO"
    lines.append(remarks(count(row["repeats"], "repeat"), verdict, *view.faults(row["name"]), *row["flags"]))
    return "\n".join(lines)
