"""The summary as text. It ends with the comparison and what undermines it, which is what stays on a terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from wattbench.analysis import text
from wattbench.analysis.derive import points, study
from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.frames import groups, records
from wattbench.analysis.terminal import answers, details, sections, times, tunes
from wattbench.analysis.text import Part, count, word


def render(
    results: Derived,
    *,
    width: int = 80,
    at: Mapping[str, float] | None = None,
    baseline: str | None = None,
    devices: int | None = None,
    brief: bool = False,
) -> str:
    targets = results.targets
    if targets.empty:
        return "No results yet."
    means = results.points
    blocks: list[Iterable[Part]] = [] if brief or means.empty else list(sections.loads_text(targets, means))
    blocks += [sections.targets_text(targets), sections.users_text(means)]
    if means.empty:
        blocks.append(answers.scores_text(results.scores, None))
    else:
        load = study.choose_load(means, at or {})
        side = study.side_by_side(targets, means, load)
        work = points.work(side)
        blocks.append(sections.side_by_side_text(side, load, results.findings))
        if baseline := baseline or study.default_baseline(targets):
            blocks.append(sections.ratios_text(study.ratios(side, baseline), baseline, work.noun))
        scaled = study.equal_budget(side, devices)
        if devices is None:  # models whose targets are all of one size would only repeat the table above
            scaled = scaled[scaled["model"].isin(scaled.loc[scaled["copies"] > 1, "model"])]
        blocks.append(sections.budget_text(scaled, work))
        blocks += details.at_load(results, side, load)
    blocks.append(answers.fidelity_text(results.fidelity))
    blocks += [answers.agreement_text(results.agreement), times.cold_start_text(results.cold_start)]
    blocks += tunes.tunes_text(results)
    blocks += [_unchecked(results), *_problems(results)]
    return text.render(blocks, width)


def _unchecked(results: Derived) -> Iterator[str]:
    """One sentence for all the targets that lack the same checks. It is no finding against them."""
    names: dict[str, list[str]] = {}
    cells = results.selection.cells
    for rows in groups(
        records(cells.loc[cells["valid"].eq(True), ["name", "unchecked"]].sort_values("name")), ["name"]
    ):
        lacking = Counter(flag for row in rows if row["unchecked"] is not None for flag in row["unchecked"])
        parts = [
            word(flag) + ("" if times == len(rows) else f" in {count(times, 'cell')}")
            for flag, times in sorted(lacking.items())
        ]
        if parts:
            names.setdefault(" and ".join(parts), []).append(word(rows[0]["name"]))
    for flags, targets in names.items():
        yield f"Not checked, for want of the server's figures: {flags} ({', '.join(targets)})"


def _problems(results: Derived) -> Iterator[list[str]]:
    def entry(name: str, what: str, times: int, noun: str, remark: str, *details: object) -> list[str]:
        head = f"{word(name)}: {word(what)}" + f" in {count(times, noun)}" * bool(times) + remark
        return [head, *(text.INDENT + word(detail) for detail in details if isinstance(detail, str))]

    complete = set(results.targets.loc[results.targets["state"] == "complete", "name"])
    listings = {
        "Findings (with the evidence of the latest cell)": [
            entry(name, flag, cells, "cell", f", {invalid} invalid" * bool(invalid), finding)
            for name, flag, cells, invalid, finding in results.findings.to_numpy()
        ],
        "Skipped": [entry(name, why, cells, "cell", "", said) for name, why, cells, said in results.skips.to_numpy()],
        "Failed attempts": [
            entry(name, reason, attempts, "attempt", ", completed since" * (name in complete), message, log)
            for name, reason, attempts, message, log in results.failures.to_numpy()
        ],
    }
    return ([title, *chain.from_iterable(entries)] for title, entries in listings.items() if entries)
