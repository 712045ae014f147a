"""A tune of llama-server that is killed on the way, and a plain run that checks what it claims."""

from contextlib import nullcontext

import pytest
import yaml

import wattbench
from tests.builders import manifest, target
from tests.real_engines import llamacpp, vllm
from wattbench.api.errors import TargetError
from wattbench.runner.tune.rehearsal import rehearse

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(900)]

START = {"name": "v", "accelerator": "cpu", "maxNumSeqs": 1, "args": ["--no-cache-prompt"]}
PARAMETERS = {"maxNumSeqs": [1, 4], "--no-cache-prompt": [True, False]}
PROMPT = "Tell me, in plain words and with one example, how a heat pump keeps a house warm in winter."


def run_of(name, *variants, **spec):
    """Every request has the same prompt, so the cache surely matters. Batching gains nothing on one core."""
    workload = {"prompts": {"path": "prompt.txt"}, "prefixReuse": "Allowed", "outputTokens": [6]}
    workload |= {"concurrency": None, "repeats": None, "minDurationSeconds": 1, "warmupRequests": 1}
    served = llamacpp.launched(workload, maxModelLen=256, variants=list(variants))
    goals = {"slo": {"percentile": 75, "latencySeconds": 0.8}, "search": {"maxConcurrency": 16}}
    return manifest(name, **served, **goals, **spec)


def test_a_killed_tune_ends_and_its_gain_holds_in_a_plain_run(lab):
    (lab.folder / "prompt.txt").write_text(PROMPT)
    tune = run_of("tune", START | {"tune": {"maxLaunches": 5, "parameters": PARAMETERS}})
    process = lab.start(tune)
    next(line for line in process.stdout if "launch 2 of" in line)
    next(line for line in process.stdout if "repeat 0" in line)
    process.kill()
    process.wait()
    lab.run(tune, code=0)
    results = wattbench.load(lab.out)
    assert results.attempts.groupby("launch").size().tolist() == [1, 2, 1, 1, 1]
    (found,) = results.tunes.itertuples()
    assert found.gain_low > 0

    (winner,) = yaml.safe_load(found.variant)
    lab.run(
        run_of("plain", START | {"name": "start"}, winner | {"name": "winner"}, quality={"builtin": "Never"}), code=0
    )
    plain = wattbench.load(lab.out)
    at_capacity = plain.points.merge(plain.capacity, left_on=["name", "concurrency"], right_on=["name", "capacity"])
    goodput = at_capacity.set_index("name").goodput_requests_per_s
    gain = goodput["smol.winner"] / goodput["smol.start"] - 1
    print(f"claimed {found.note}; a plain run gives {gain:.1%}")
    assert found.gain_low <= gain <= found.gain_high


@pytest.mark.parametrize(
    ("engine", "parameters", "said"),
    [
        (llamacpp, PARAMETERS | {"kvCacheDtype": ["f16", "q8_0"], "-ub": [128, 256], "replicas": [2]}, None),
        (llamacpp, PARAMETERS | {"--ubatch_sise": [128]}, "does not know --ubatch_sise"),
        (llamacpp, {"-fa": ["on", "maybe"]}, "refuses a value of -fa"),
        (
            vllm,
            {"kvCacheDtype": ["auto", "fp8"], "--block_size": [16, 32], "--blok_size": [16]},
            "know --blok_size",
        ),
        (vllm, {"maxNumSeqs": [1, 4], "kvCacheDtype": ["auto", "fp9"]}, "refuses a value of kvCacheDtype"),
    ],
)
def test_the_engine_says_what_it_refuses_without_a_launch(engine, parameters, said):
    variant = {"name": "v", "accelerator": "cpu", "tune": {"parameters": parameters}}
    tuned = target(
        accelerators=vllm.launched() if engine is vllm else llamacpp.launched()["accelerators"],
        models=[{"name": "m", "source": "org/m", "variants": [variant]}],
        slo={"ttftSeconds": 1},
    )
    with pytest.raises(TargetError, match=said) if said else nullcontext():
        rehearse(tuned)
