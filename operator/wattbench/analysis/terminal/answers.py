"""The summary's sections on how many answers were right, and how far targets agree."""

from collections.abc import Iterator

import pandas as pd

from wattbench.analysis import text
from wattbench.analysis.derive import points
from wattbench.analysis.derive.fidelity import DIVERGED
from wattbench.analysis.frames import groups, records
from wattbench.analysis.text import Column, Part, each, exact, notes_of, number, percent, section, word


def scores_text(scores: pd.DataFrame, side: pd.DataFrame | None) -> Iterator[Part]:
    columns: dict[str, Column] = {
        "questions": ("question_set", word),
        "right": [f"{row['correct']}/{row['marked']}" for row in records(scores)],
        "score": ("score", percent),
        "95% interval": text.intervals(scores, "score"),
    }
    if side is not None:
        noun, rate, _ = points.work(side)
        speeds = side.loc[side["valid"].eq(True), ["name", rate]]
        columns[f"{noun}/s"] = each(scores.merge(speeds, how="left"), rate, number)
    notes = notes_of(
        scores, "wrong_answers errors", lambda wrong, errors: [wrong and "WrongAnswers", errors and f"{errors} failed"]
    )
    yield from section(
        "Answers" if side is None else "Answers, beside the speed at the side-by-side load", scores, columns, notes
    )
    for family in groups(records(scores), ["model", "question_set"]):
        if len({row["digest"] for row in family}) > 1:
            model = word(family[0]["model"])
            yield f"Not like for like: the targets of {model} were asked other questions."


def agreement_text(pairs: pd.DataFrame) -> list[Part]:
    rows = pairs[pairs["name"] == pairs.groupby(["model", "question_set"])["name"].transform("first")]
    columns: dict[str, Column] = {
        "with": ("name", word),
        "questions": ("question_set", word),
        "same": [f"{row['identical']}/{row['compared']}" for row in records(rows)],
        "95% interval": text.intervals(rows, "agreement"),
        "prefix": ("common_prefix", percent),
    }
    return section(
        "Agreement of greedy outputs (prefix: the share of text before they part)", rows, columns, target="other"
    )


def fidelity_text(rows: pd.DataFrame) -> list[Part]:
    columns: dict[str, Column] = {
        "with": ("reference", word),
        "queries": ("compared", exact),
        "by": ("measure", word),
        "similarity": each(rows, "similarity", "{:.5f}".format),
        "order": ("order", percent),
    }
    notes = notes_of(rows, "diverged", lambda diverged: [diverged and DIVERGED])
    return section("Agreement of encoders with their most precise target (1 is identical)", rows, columns, notes)
