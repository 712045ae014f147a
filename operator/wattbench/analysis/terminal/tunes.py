"""Each tune: its trials, its gain, and the winner to paste."""

from collections.abc import Iterator

from wattbench.analysis import text
from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.derive.trials import remark_on, result_text, settings_of
from wattbench.analysis.frames import records
from wattbench.analysis.text import Part, number, word


def tunes_text(results: Derived) -> Iterator[list[Part]]:
    for tune in records(results.tunes):
        trials = results.trials[results.trials["name"] == tune["name"]]
        columns: dict[str, text.Column] = {"#": ("launch", str)}
        columns |= {word(name): list(map(word, values)) for name, values in settings_of(trials).items()}
        columns |= {"score": ("score", number), "confirmed": ("confirmed_score", number)}
        title = f"Tune of {word(tune['name'])}: {word(tune['unit'])} at capacity"
        notes = [text.remarks(remark_on(trial)) for trial in records(trials)]
        yield [*text.section(title, trials, columns, notes, target=None), word(result_text(tune))]
        if tune["variant"]:
            yield ["As a variant:", _whole(tune["variant"])]
        if tune["command"]:
            yield ["As a command, for each replica:", _whole(tune["command"])]


def _whole(line: str) -> str:
    return text.Verbatim(text.INDENT + text.printable(line))
