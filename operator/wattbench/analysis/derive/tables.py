"""The stored tables, and those that are worked out from them."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import pandas as pd

from wattbench.analysis.derive import (
    breakdown,
    capacity,
    classes,
    fidelity,
    points,
    quality,
    saturation,
    scaling,
    trend,
    trials,
    troubles,
)
from wattbench.analysis.read import judging, series
from wattbench.analysis.read.tables import Table, Tables

DERIVED: list[str] = []


def _derived(work_out: Callable[[Any], pd.DataFrame]) -> Table:
    """A table that is worked out once. Each caller gets a copy of its own."""
    DERIVED.append(name := work_out.__name__)
    return cast(Table, property(lambda tables: tables.cached(name, partial(work_out, tables)), doc=work_out.__doc__))


class Derived(Tables):
    """Stored tables hold every series. Derived ones hold each target's latest, or `all_series`, apart by `name`."""

    def __init__(self, sources: Iterable[str | os.PathLike[str]], *, all_series: bool = False) -> None:
        super().__init__(sources)
        self._all_series = all_series

    @cached_property
    def selection(self) -> series.Selection:
        """The stored cells, skips and attempts that the derived tables rest on."""
        return self._selected(every=self._all_series)

    @cached_property
    def history(self) -> series.Selection:
        """The same for every series, even one that has no cells."""
        return self._selected(every=True, empty=True)

    def _selected(self, **which: bool) -> series.Selection:
        found = series.select(self.cells, self.skipped, self.attempts, **which)
        return replace(found, cells=judging.judged(self, found.cells, judging.latest_slos(found.attempts)))

    @_derived
    def targets(self) -> pd.DataFrame:
        """Each target's setup and state."""
        return self.selection.targets

    @_derived
    def points(self) -> pd.DataFrame:
        """Each load's means over its valid repeats, with intervals."""
        return points.points(self.selection.cells)

    @_derived
    def findings(self) -> pd.DataFrame:
        """Each target's flags, with their evidence and remedy."""
        of_answers = [quality.wrong_answers(self.scores), fidelity.findings(self.fidelity)]
        found = pd.concat([troubles.findings(self.selection), *of_answers])
        return found.sort_values(["name", "flag"], ignore_index=True)

    @_derived
    def skips(self) -> pd.DataFrame:
        """How many cells were skipped, for each reason."""
        return troubles.skips(self.selection)

    @_derived
    def failures(self) -> pd.DataFrame:
        """How many attempts failed, for each reason."""
        return troubles.failures(self.selection)

    @_derived
    def capacity(self) -> pd.DataFrame:
        """The highest load within the SLO, and the knee, for each shape of request."""
        return capacity.capacity(self.targets, self.points, self.selection.cells)

    @_derived
    def classes(self) -> pd.DataFrame:
        """Each class of a mix at each load, with its lengths, its times and its verdict."""
        return classes.classes(self, self.selection.cells)

    @_derived
    def scaling(self) -> pd.DataFrame:
        """Capacity against replicas, and how near to linear it is."""
        return scaling.scaling(self.selection, self.capacity)

    @_derived
    def trend(self) -> pd.DataFrame:
        """Each target's series in time, with what changed from one to the next."""
        return trend.trend(self.history, self.quality)

    @_derived
    def tunes(self) -> pd.DataFrame:
        """Each tune's confirmed gain, and its winner."""
        return trials.tunes(self.selection, self.launches)

    @_derived
    def trials(self) -> pd.DataFrame:
        """Each setting that a tune tried."""
        return trials.trials(self.selection, self.launches)

    @_derived
    def saturation(self) -> pd.DataFrame:
        """What gives out first as the load rises."""
        return saturation.saturation(self, self.selection, self.points, self.capacity)

    @_derived
    def utilization(self) -> pd.DataFrame:
        """How busy each component's devices were at each load."""
        return breakdown.utilization(self, self.selection.cells)

    @_derived
    def sessions(self) -> pd.DataFrame:
        """A workflow's latency from end to end, and the target's tokens in each session."""
        return breakdown.sessions(self.targets, self.points)

    @_derived
    def steps(self) -> pd.DataFrame:
        """Each step's time, tokens and share of a session."""
        return breakdown.steps(self, self.selection.cells)

    @_derived
    def encoders(self) -> pd.DataFrame:
        """Items a second and joules an item, for Embeddings and Rerank."""
        figures = ["items_per_s", "items_per_s_ci", "latency_p95_s", "power_mean_w"]
        columns = ["name", *points.LOAD, "valid", *figures, "joules_per_item", "joules_per_item_ci"]
        return self.points.loc[self.points["items_per_s"] > 0, columns].reset_index(drop=True)

    @_derived
    def latency_split(self) -> pd.DataFrame:
        """Mean latency as queue, prefill and decode, where the server has metrics."""
        return breakdown.latency_split(self.targets, self.points)

    @_derived
    def cold_start(self) -> pd.DataFrame:
        """The parts of each target's first start."""
        return breakdown.cold_start(self.selection)

    @_derived
    def answers(self) -> pd.DataFrame:
        """Each question with each target's answer."""
        return quality.answers(self.targets, self.quality)

    @_derived
    def scores(self) -> pd.DataFrame:
        """The share of right answers, with its 95% Wilson interval."""
        return quality.scores(self.answers)

    @_derived
    def agreement(self) -> pd.DataFrame:
        """How often two targets of one model gave the same greedy output."""
        return quality.agreement(self.answers)

    @_derived
    def fidelity(self) -> pd.DataFrame:
        """How near each encoder's vectors or order are to those of its model's most precise target."""
        return fidelity.fidelity(self.targets, self.answers, self.scores)
