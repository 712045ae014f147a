"""Each tune's trials, its gain, and the winner to paste."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from wattbench.analysis.derive.trials import remark_on, result_text
from wattbench.analysis.report.chart import GREY, HALF, Axis, Chart, Line, Look, Plot, look
from wattbench.analysis.report.section import Section, Table, each, table
from wattbench.analysis.report.views import Row, View, is_known
from wattbench.analysis.text import number, word
from wattbench.verdicts import tuning

_LOOKS = {
    "trial": replace(look(0), line=""),
    "given up": Look(GREY, "o", hollow=True),
    "confirmed": replace(look(1), line=""),
}


def _of(view: View, name: str) -> dict[str, list[Row]]:
    """With None for what is not known."""
    return {
        target: [{column: value if is_known(value) else None for column, value in row.items()} for row in rows]
        for target, rows in view.of(name).items()
    }


def _charts(view: View) -> Iterator[Chart]:
    for name, (tune,) in _of(view, "tunes").items():
        trials = _of(view, "trials").get(name, [])
        dots = {
            "trial": _dots([row for row in trials if row["outcome"] != tuning.GIVEN_UP], "score", "trial"),
            "given up": _dots([row for row in trials if row["outcome"] == tuning.GIVEN_UP], "score", "given up"),
            "confirmed": _dots(trials, "confirmed_score", "confirmed"),
        }
        if shown := {kind: line for kind, line in dots.items() if line.x}:
            plot = Plot(word(tune["unit"]), Axis("Trial"), Axis("Score", group=name), list(shown.values()))
            legend = [(kind, _LOOKS[kind]) for kind in shown]
            yield Chart(view.model, f"{view.title}: {view.label(name)}", word(tune["note"]), [plot], legend, width=HALF)


def _dots(trials: Sequence[Row], column: str, kind: str) -> Line:
    scored = [row for row in trials if row[column] is not None]
    tips = [f"{_settings(row)}: {number(row[column])} {word(row['unit'])}" for row in scored]
    return Line([row["launch"] for row in scored], [row[column] for row in scored], _LOOKS[kind], tips)


def _settings(trial: Row) -> str:
    return word(tuning.settings_text(json.loads(trial["parameters"])))


def _tables(shown: Sequence[View]) -> Iterator[Table]:
    def results(view: View) -> Iterator[Row]:
        for name, (tune,) in _of(view, "tunes").items():
            yield {"Target": name, "Result": word(result_text(tune))}

    def winners(view: View) -> Iterator[Row]:
        for name, (tune,) in _of(view, "tunes").items():
            for form in ("variant", "command"):
                yield from [{"Target": name, "As a": form, "Settings": word(tune[form])}] * bool(tune[form])

    def trials(view: View) -> Iterator[Row]:
        for name, rows in _of(view, "trials").items():
            for row in rows:
                scores = {"Score": number(row["score"]), "Confirmed": number(row["confirmed_score"])}
                yield (
                    {"Target": name, "Trial": str(row["launch"]), "Settings": _settings(row)}
                    | scores
                    | {"Notes": remark_on(row)}
                )

    yield from table("What each tune found", shown, results, "Result")
    yield from table("The settings that won", shown, winners, "As a,Settings")
    yield from table("Every trial", shown, trials, "Settings", folded=True)


SECTION = Section(
    "tunes",
    "Tuning",
    "The search for the best settings",
    "Each dot is one launch's score at its capacity. The best trial and the starting settings were then measured "
    "again, and only those confirmed figures count in the rest of this report.",
    each(_charts),
    _tables,
)
