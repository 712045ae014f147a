"""Made-up measurements of many models on many kinds of card."""

from tests.synthetic import Series

SLO = {"slo_percentile": 95, "slo_latency_s": 5.1}


def measured(root, target, holds, watts=400, *, idle_w=100, requests=0, **columns):
    """A target that holds so many users and no more, at `watts`."""
    writer = Series(root, target, **{"idle_power_w": idle_w} | SLO | columns)
    for users, met in {holds: True, holds + 1: False}.items():
        verdict = {"slo_met": columns.get("slo_met", met)}
        for repeat in range(2):
            writer.cell(40.0 * holds, watts, concurrency=users, repeat=repeat, requests=requests, **verdict)
    writer.attempt()
    return writer
