"""A week of nightly runs of known values, a folder for each night."""

import json
import random
from datetime import UTC, datetime, timedelta

from tests.synthetic import Series

NIGHTS = [  # the speed, and what differs from the first night
    (1.0, {}),
    (1.0, {}),
    (1.2, {"engine_version": "0.12.0"}),
    (None, {"engine_version": "0.12.1"}),
    (0.9, {"engine_version": "0.12.0", "driver_version": "580.65"}),
    (0.9, {"engine_version": "0.12.0", "driver_version": "580.65", "max_num_seqs": 64}),
    (0.5, {"engine_version": "0.12.0", "driver_version": "580.65", "max_num_seqs": 64, "prompts": "long.csv"}),
]


def nights(root, *, together=False, target="llama.a100"):
    """Returns the folders; `together`, every night is in `root` itself."""
    noise, folders = random.Random(0), []
    for night, (speed, changes) in enumerate(NIGHTS):
        columns = {"engine_version": "0.11.0", "driver_version": "570.86", "max_num_seqs": 256} | changes
        configuration = json.dumps({"variant": {"max_num_seqs": columns.pop("max_num_seqs")}})
        began = datetime(2026, 3, 1, 2, tzinfo=UTC) + timedelta(days=night)
        folders.append(root if together else root / f"night-{9 - night}")  # the names do not give the order
        series = Series(folders[-1], target, f"{night}-{target}", run="nightly", started_at=began, **columns)
        for users, repeat in [(users, repeat) for users in (4, 16) for repeat in range(3)] if speed else ():
            series.cell(25 * users * speed * noise.gauss(1, 0.005), 200, concurrency=users, repeat=repeat)
        ending = {"outcome": "Succeeded"} if speed else {"outcome": "Failed", "reason": "ServerFailed"}
        times = {"started_at": began, "finished_at": began + timedelta(hours=1)}
        series.attempt(configuration=configuration, **ending | times)
    return folders
