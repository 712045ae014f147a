"""The summary's section on what saturates first."""

import pandas as pd

from wattbench.analysis.derive.points import SHAPE
from wattbench.analysis.text import Column, Part, exact, number, percent, section, word


def saturation_text(rows: pd.DataFrame) -> list[Part]:
    columns: dict[str, Column] = {
        "load": ("load", exact),
        "saturated": ("component", word),
        "busy": ("utilization", percent),
        "from": ("full_from", exact),
        "delay in": ("delayed", word),
        "added s": ("added_s", number),
        "share": ("added_share", percent),
    }
    return section("What saturates first, at the first load beyond the capacity or the knee", rows, columns, at=SHAPE)
