"""How a meter that is read seldom will lengthen a run, as far as can be told with no network."""

from wattbench.devices import scraped
from wattbench.plan import Target


def lengthened(target: Target) -> Target:
    if not (query := target.power_query):
        return target
    timing = scraped.Timing(query.interval_seconds or scraped.USUAL_PERIOD_S, query.unit != "Watts")
    seconds = max(target.workload.min_duration_seconds, timing.window_s)
    return target.model_copy(update={"workload": target.workload.model_copy(update={"min_duration_seconds": seconds})})
