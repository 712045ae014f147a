"""The report's sections, in their order. To add one, define a `Section` in a new file and list it here."""

from itertools import chain

from wattbench.analysis.report import (
    accelerators,
    bars,
    curves,
    heat,
    listings,
    mixes,
    nodes,
    saturation,
    timelines,
    trend,
    tunes,
)
from wattbench.analysis.report.section import Section, each

_SECTIONS = [
    accelerators.SECTION,
    tunes.SECTION,
    Section(
        "load",
        "Load",
        "Throughput and latency against load",
        "Means over repeats, with their 95% intervals as vertical bars. Past the knee, more load adds more waiting "
        "than work. Each model has its own scales.",
        each(curves.load),
        listings.load,
    ),
    mixes.SECTION,
    Section(
        "efficiency",
        "Efficiency",
        "Work for each joule",
        "Longer is better; lines are 95% intervals. Energy is what the meter in brackets covers, idle power included. "
        "The rest of the machine is not counted.",
        each(bars.efficiency),
    ),
    Section(
        "frontier",
        "Frontier",
        "Speed against energy",
        "One point for each load; up and right is better. The frontier is the valid points, within any SLO, that no "
        "other such point beats on both counts. A miss that lies on a target's best point is not drawn.",
        each(curves.frontier),
    ),
    Section(
        "matrix", "Matrix", "Throughput over the matrix", "Brighter is faster, on one colour scale.", each(heat.matrix)
    ),
    Section(
        "power",
        "Power",
        "Power over time",
        "Each device during one cell, at the target's fastest usable load. Long cells are averaged down to 150 "
        "readings.",
        timelines.power,
        listings.power,
    ),
    Section(
        "scaling",
        "Scaling",
        "Replica scaling",
        "Targets that differ in their number of replicas alone, each of them measured.",
        each(curves.scaling),
        listings.scaling,
    ),
    nodes.SECTION,
    saturation.SECTION,
    Section(
        "workflow",
        "Workflow",
        "Where a workflow's time goes",
        "The first sessions of one cell, call by call. A gap is think time, or the wait for a turn.",
        lambda shown: chain(timelines.gantt(shown), each(bars.steps)(shown)),
        listings.workflow,
    ),
    Section(
        "cold_start",
        "Cold start",
        "Cold start",
        "Each target's first launch, measured once. A part that was cached, or was not measured, has no bar.",
        each(bars.cold_start),
    ),
    Section(
        "quality",
        "Quality",
        "Are the answers right?",
        "Lines are 95% Wilson intervals. The built-in questions catch a broken model; they do not rank working ones.",
        each(bars.quality),
        listings.quality,
    ),
    trend.SECTION,
]
SECTIONS = {section.name: section for section in _SECTIONS}
