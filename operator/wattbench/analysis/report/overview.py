"""The first screen, which is also how a notebook displays the results. It needs no plotting library."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.report import html
from wattbench.analysis.report.answer import answer
from wattbench.analysis.report.cautions import Caution, cautions
from wattbench.analysis.report.costs import Costs
from wattbench.analysis.report.views import View, hardware, is_known, place, views
from wattbench.analysis.text import count, remarks, word


class _Head(NamedTuple):
    """What stands above the answer, for all models or for one."""

    facts: list[str]
    hardware: dict[str, list[str]]  # the accelerators of each description
    invalid: int
    cautions: list[Caution]


def _head(shown: Sequence[View], found: list[Caution]) -> _Head:
    targets = [target for view in shown for target in view.targets.values()]
    times = [cell["started_at"] for view in shown for cells in view.of("cells").values() for cell in cells]
    times = list(filter(is_known, times))
    facts = [count(len({view.model for view in shown}), "model"), count(len(targets), "target")]
    facts += [count(sum(target["cells"] for target in targets), "cell")]
    facts += ["measured " + " to ".join(sorted({f"{min(times):%Y-%m-%d}", f"{max(times):%Y-%m-%d}"}))] if times else []
    kinds: dict[str, list[tuple[str, str]]] = {}
    for view in shown:
        for name, target in view.targets.items():
            kinds.setdefault(word(target["accelerator"]), []).append((hardware(view, name), remarks(target["engine"])))
    named: dict[str, list[str]] = {}
    for accelerator, pairs in kinds.items():
        devices, engines = (remarks(*dict.fromkeys(each)) for each in zip(*pairs, strict=True))
        named.setdefault((devices or "hardware not known") + f" with {engines}" * bool(engines), []).append(accelerator)
    return _Head(facts, named, sum(target["cells_invalid"] for target in targets), found)


def overview(results: Derived, shown: Sequence[View], costs: Costs | None = None) -> dict[str, Any]:
    found = cautions(results, shown)
    heads = {
        model: _head([view for view in shown if view.model == model], [c.of(model) for c in found if model in c.models])
        for model in dict.fromkeys(view.model for view in shown)
    }
    answers = list(map(answer, shown))
    measured = [view for view in shown if view.curves]
    # What holds for every model is said once, above the table.
    conditions = [_conditions(view) for view in measured]
    common = [text for text in conditions[0] if all(text in each for each in conditions)] if conditions else []
    unlike = {tuple(view.unlike) for view in measured}
    return {
        "unlike": unlike.pop() if len(unlike) == 1 and len(measured) > 1 else (),
        "title": ", ".join(map(word, results.targets["run"].dropna().unique())) or "wattbench",
        "head": _head(shown, found),
        "heads": heads if len(heads) > 1 else {},
        "answers": [(each, [text for text in _conditions(each.view) if text not in common]) for each in answers],
        "costs": costs,
        "common": common,
        "has_slo": any(slo != "none" for view in measured for slo in view.slos),
        "has_power": bool(results.points["power_mean_w"].notna().any()),
        "cautions": found,
    }


def _conditions(view: View) -> list[str]:
    slos = [f"SLO: {slo}" for slo in view.slos if view.slos != ["none"]]
    return list(filter(None, [place(view.wanted), place(view.shape), *slos]))


def display(results: Derived, stored: Sequence[str], derived: Sequence[str]) -> str:
    return html.render("notebook.html", stored=stored, derived=derived, **overview(results, views(results, {})))
