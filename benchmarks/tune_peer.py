"""Runs vllm-optimizer's own search, in its own Python. It prints each setting, and reads that setting's score.

A first line of input gives the space and the seed. A score of null is a launch that failed.
"""

import json
import sys
import tempfile
from pathlib import Path

from vllm_optimizer.config.models import ExperimentConfig, VTuneConfig
from vllm_optimizer.search.factory import create_search

for line in sys.stdin:
    space, seed = json.loads(line)
    tune = {name: {"values": values} for name, values in space.items()}
    config = VTuneConfig(
        1, ExperimentConfig("race", seed=seed), {}, tune, optimization={"sampler": "tpe", "trials": 999}
    )
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        search = create_search(config, Path(folder))
        while trial := search.suggest():
            print(json.dumps(trial.server_args), flush=True)
            score, goes_on = json.loads(sys.stdin.readline())
            search.fail(trial) if score is None else search.complete(trial, score)
            if not goes_on:
                break
