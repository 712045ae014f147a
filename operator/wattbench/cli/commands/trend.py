from typing import Annotated

from wattbench.cli import settings

_AT = settings.at("The load to show, such as concurrency=4. Default: the one that most of a target's series measured.")


def command(folders: settings.Folders, at: Annotated[list[str] | None, _AT] = None) -> None:
    """Show each target across its series in time, with what changed at each step."""
    load = settings.axes(at)

    from wattbench.analysis.derive.trend import trend
    from wattbench.analysis.results import Results
    from wattbench.analysis.terminal.trend import render
    from wattbench.analysis.text import terminal_width

    results = Results(folders)
    print(render(trend(results.history, results.quality, load), terminal_width()))
