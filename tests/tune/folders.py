"""The results folder of a finished tune, made in a second from the real tuner on a stand-in."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

from tests.tune import standins, virtual
from wattbench import verdicts
from wattbench.results.schema import SCHEMAS
from wattbench.results.store import Store
from wattbench.verdicts import tuning


def tuned(folder, launches=8, *, finished=True):
    """The target `m.v` of the run `test`, on four devices. Returns the folder."""
    standin, store, cells = standins.KNOWN["tight-tpot"], Store(folder), []
    target = standin.target({"maxLaunches": launches})
    moments = (datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=n) for n in count())
    about = {"run": "test", "target": "m.v", "model": "m", "accelerator": "a", "devices": 4, "tune": "t"}
    done = verdicts.slo_of(target) | {"outcome": "Succeeded", "cells_reused": 0, "cells_skipped": 0}
    setup = {"api": "Completions", "pattern": "ClosedLoop", "vendor": "NVIDIA", "engine": "vLLM", "findings": []}

    def measure(standin, setting, target, schedule, draw):
        cells.append(schedule.rows)
        return virtual.measure(standin, setting, target, schedule, draw)

    rows, began = virtual.tune(standin, 0, target, measure).launches, next(moments)
    for row in rows:
        variant = target.space.variant(json.loads(row["parameters"]))
        own = about | {"launch": row["launch"], "series": f"s{row['launch']}", "replicas": variant.replicas}
        attempt = (
            own | done | {"attempt_id": own["series"], "started_at": next(moments), "cells_measured": row["cells"]}
        )
        for key, cell in (cells.pop(0) if row["cells"] else {}).items():
            cell = cell | setup | own | {"measurement_id": own["series"] + key, "started_at": next(moments)}
            cell["tokens_per_joule"] = cell["output_tokens_per_s"] / cell["power_mean_w"]
            store.commit(key, {name: cell.get(name) for name in SCHEMAS["cells"].names}, {})
        store.record_attempt(attempt | {"finished_at": next(moments)})
        row |= own | {"unit": "good requests/s", "variant": variant.model_dump_json(exclude_defaults=True)}
        store.put("launches", f"t-{row['launch']}", [row | {"command": ["vllm", "serve", "m", *variant.args]}])
    end = {"series": tuning.chosen(rows)["series"], "finished_at": next(moments)}
    own = about | done | {"attempt_id": "t", "series": "t", "started_at": began, "cells_measured": 0}
    store.record_attempt(own | (end if finished else {"outcome": "Running"}))
    return folder
