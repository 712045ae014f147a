"""What a tune may try, and the command line that each setting gives."""

import shlex
from collections import defaultdict

import pytest
import yaml

from tests import builders
from wattbench import plan
from wattbench.api import manifest
from wattbench.api.errors import InputError
from wattbench.cli.tune_flags import manifest_of
from wattbench.engines import launch
from wattbench.engines.engine import Request

CUSTOM = {"server": {"engine": "Custom", "command": ["serve", "{port}"]}}


def tuned(parameters=None, accelerator=None, model=None, slo=True, **variant):
    variant = {"name": "v", "accelerator": "a", "tune": {"parameters": parameters} if parameters else {}} | variant
    document = builders.manifest(
        accelerators=[{"name": "a", "vendor": "NVIDIA"} | (accelerator or {})],
        models=[{"name": "m", "source": "org/m", "variants": [variant]} | (model or {})],
        **{"slo": {"ttftSeconds": 1}} if slo else {},
    )
    return plan.targets(manifest.parse(document))[0]


def words(target, **setting):
    setting = {name.replace("_", "-"): value for name, value in setting.items()}
    return shlex.join(launch.launch(Request(target.space.serving(setting), "m", 1, [])).argv)


@pytest.mark.parametrize(
    ("parameters", "fields", "said"),
    [
        ({"--port": [1, 2]}, {}, "--port: remove --port; the server listens on loopback"),
        ({"--served_model": ["x"]}, {}, "remove --served-model-name"),
        ({"devices": [1, 2]}, {}, "so tune replicas"),
        ({"max-num-seqs": [1]}, {}, "with its dashes"),
        ({"maxNumSeqs": [8, 0]}, {}, "maxNumSeqs: cannot be 0"),
        ({"maxNumSeqs": [True]}, {}, "maxNumSeqs: cannot be True"),
        ({"maxNumSeqs": [8, 8]}, {}, "appears twice"),
        ({"maxNumSeqs": [[8]]}, {}, "expected a number"),
        ({"maxNumSeqs": [8], "--max_num_seqs": [4]}, {}, "is the same setting as maxNumSeqs"),
        ({"maxNumSeqs": [8]}, {"maxNumSeqs": 8}, "the variant's own settings"),
        ({"replicas": [1, 3]}, {"devices": 4}, "cannot share the variant's 4 devices"),
        ({"-tp": [1, 2]}, {"devices": 2}, "the parallel sizes use 1 devices"),
        ({"--enforce-eager": [True, False]}, {"model": {"args": ["--enforce-eager"]}}, "move it to the variant"),
        ({"kvCacheDtype": ["fp8"]}, {"accelerator": {"server": {"engine": "LlamaCpp"}}}, "llama.cpp has no 'fp8'"),
        ({"maxNumSeqs": [2]}, {"accelerator": {"server": {"engine": "Transformers"}}}, "has no such setting"),
        ({"maxNumSeqs": [2]}, {"accelerator": CUSTOM}, "no effect on a Custom engine"),
        (None, {"accelerator": CUSTOM}, "list its flags in tune.parameters"),
        (None, {"accelerator": {"endpoint": {"url": "http://127.0.0.1:1"}}}, "an endpoint is already running"),
        (None, {"nodes": 2}, "tune one node"),
        (None, {"slo": False}, "add spec.slo"),
        (None, {"accelerator": {"vendor": "Qualcomm"}}, "list those settings as variants"),
        ({"--max-num-seqs": [4, 8]}, {"accelerator": {"vendor": "Qualcomm"}}, "it needs a compile"),
        ({"replicas": [2]}, {"accelerator": {"vendor": "Qualcomm"}, "devices": 4}, "it needs a compile"),
    ],
)
def test_what_cannot_be_tried_is_refused_in_the_plan(parameters, fields, said):
    with pytest.raises(InputError, match=r"variants\[0\]\.tune") as refusal:
        tuned(parameters, **fields)
    assert said in str(refusal.value)


def test_qualcomm_takes_flags_that_need_no_compile():
    target = tuned({"--async-scheduling": [True, False]}, {"vendor": "Qualcomm"})
    assert target.space.start == {"--async-scheduling": False}


@pytest.mark.parametrize("engine", ["vLLM", "SGLang", "LlamaCpp"])
def test_the_usual_space_splits_the_devices_and_keeps_their_total(engine):
    space = tuned(accelerator={"server": {"engine": engine}}, devices=2, replicas=2).space
    assert (space.values["replicas"], space.start["replicas"]) == ([1, 2, 4], 2)
    assert [(s.variant.devices, s.devices) for s in (space.serving({"replicas": n}) for n in (1, 4))] == [
        (4, 4),
        (1, 4),
    ]


def test_a_value_replaces_the_users_own_wherever_that_was_given():
    parameters = {
        "maxNumSeqs": [16],
        "--block-size": [16, 32],
        "--enforce-eager": [True, False],
        "--kv-cache-dtype": ["auto"],
    }
    args = ["--block_size=32", "--enforce-eager", "--seed", "1"]
    target = tuned(parameters, model={"args": ["--max-num-seqs", "48"]}, args=args, kvCacheDtype="fp8")
    assert list(target.space.start.values()) == [48, 32, True, "fp8"]
    assert target.space.variant(target.space.start).args == args
    changed = words(target, maxNumSeqs=16, __block_size=16, __enforce_eager=False, __kv_cache_dtype="auto")
    assert changed.endswith("--max-num-seqs 48 --seed 1 --max-num-seqs 16 --block-size 16 --kv-cache-dtype auto")
    assert "fp8" not in changed


def test_the_variant_to_paste_keeps_its_own_weights():
    target = tuned({"maxNumSeqs": [16]}, source="org/other", revision="v2")
    variant = target.space.variant({"maxNumSeqs": 16}).model_dump(exclude_defaults=True)
    assert variant == {"name": "v", "accelerator": "a", "source": "org/other", "revision": "v2", "maxNumSeqs": 16}
    assert target.space.serving({"maxNumSeqs": 16}).model == target.model


def test_a_pod_reads_the_same_space():
    target = tuned({"--a": [1, 1.5, "2", True]}, args=["--a", "1"])
    read = plan.Target.model_validate_json(target.model_dump_json(exclude_none=True))
    assert [words(read, __a=value).partition(" --a")[2] for value in read.space.values["--a"]] == [
        " 1",
        " 1.5",
        " 2",
        "",
    ]


def test_flags_stand_for_a_manifest_whose_plan_gives_the_most_launches(wattbench, tmp_path):
    flags = "org/M-8B --devices 2 --slo-ttft 1 --objective efficiency --max-launches 5 --print-manifest"
    made = wattbench("tune", *flags.split(), "--parameter", "replicas=1,2", "--parameter=--enforce-eager=true,false")
    tune = {
        "objective": "Efficiency",
        "maxLaunches": 5,
        "parameters": {"replicas": [1, 2], "--enforce-eager": [True, False]},
    }
    assert yaml.safe_load(made.stdout)["spec"]["models"][0]["variants"][0]["tune"] == tune
    (tmp_path / "run.yaml").write_text(made.stdout)
    hours = (5 * 180 + (3 * 10 + 2 * 24) * 20) / 3600
    assert (
        f"at most 5 launches: up to about {hours:.2f} hours and {2 * hours:.2f} device"
        in wattbench("plan", "run.yaml").stdout
    )


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({}, "settings are compared at the highest load within the SLO; add --slo-ttft"),
        ({"slo_ttft": 1, "parameter": ["--port=1,2"]}, "--parameter --port: remove --port"),
        ({"slo_ttft": 1, "parameter": ["maxNumSeqs=1,024"]}, "--parameter: 024 is not a value"),
        ({"slo_ttft": 1, "max_launches": 2}, "--max-launches: "),
        ({"slo_ttft": 1, "vendor": "acme"}, "--vendor: "),
    ],
)
def test_faults_are_told_in_flags(flags, said):
    with pytest.raises(InputError) as refusal:
        manifest_of(defaultdict(lambda: None, {"model": "org/m", "vendor": "nvidia"} | flags))
    assert str(refusal.value).startswith(said)
