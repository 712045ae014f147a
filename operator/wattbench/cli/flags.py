"""Turns the flags of `wattbench measure` and `wattbench tune` into a manifest, so that both go through one spec."""

import re
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any, get_args

import msgspec
import yaml

from wattbench import plan
from wattbench.api import documents, manifest
from wattbench.api.errors import InputError, TargetError
from wattbench.api.presets import Preset
from wattbench.api.spec import BenchmarkRun
from wattbench.api.workflow import GENERATIVE
from wattbench.api.workload import Workload
from wattbench.runner.serve.endpoint import Endpoint
from wattbench.runner.site import Site

OUTPUT_TOKENS = 200


def _number(text: str | float) -> float:
    return int(value) if (value := float(text)).is_integer() else value


def _numbers(text: str) -> list[float]:
    if re.search(r",0\d", text):  # 2,048 is not 2 and 48
        raise ValueError(text)
    return [_number(part) for part in text.replace(",", " ").split()]


def speller(*choices: Any) -> Callable[[str], str]:
    """Spells a word as one of these Literals does, whatever its case and punctuation. Any other word stays."""
    words = {word.lower(): word for each in choices for word in get_args(each)}
    return lambda text: words.get(re.sub(r"[-_.]", "", text.lower()), text)


_word = speller(Preset, *(Workload.model_fields[field].annotation for field in ("api", "pattern", "lengths")))


def _file(path: Path) -> dict[str, str]:
    return {"path": str(path)}


def _header(text: str) -> dict[str, Any]:
    name, colon, value = (part.strip() for part in text.partition(":"))
    if not re.fullmatch(r"[-\w]+", name):
        raise InputError("--header: expected 'NAME: VALUE', or a NAME alone")
    secret = {"secretKeyRef": {"name": "headers", "key": name}}
    return {"name": name} | ({"value": value} if colon else {"valueFrom": secret})


def _json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        raise InputError(f"""--body: {error}; give an object, such as '{{"reasoning_effort": "low"}}'""") from None


_FIELDS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "header": ("endpoint.headers", lambda given: list(map(_header, given))),
    "body": ("endpoint.body", _json),
    "omit": ("endpoint.omit", list),
    "ca": ("endpoint.tls.ca", _file),
    "client_cert": ("endpoint.tls.clientCertificate", _file),
    "client_key": ("endpoint.tls.clientKey", _file),
    "lengths": ("workload.lengths", _word),
    "max_total_tokens": ("workload.maxTotalTokens", _number),
    "api": ("workload.api", _word),
    "pattern": ("workload.pattern", _word),
    "concurrency": ("workload.concurrency", _numbers),
    "rate": ("workload.requestsPerSecond", _numbers),
    "output_tokens": ("workload.outputTokens", _numbers),
    "input_tokens": ("workload.inputTokens", _numbers),
    "batch_size": ("workload.batchSize", _numbers),
    "prompts": ("workload.prompts", _file),
    "trace": ("workload.trace", _file),
    "speed": ("workload.trace.speed", _numbers),
    "preset": ("workload.preset", _word),
    "think": ("workload.thinkSeconds", _number),
    "max_turns": ("workload.maxTurns", _number),
    "repeats": ("workload.repeats", _number),
    "duration": ("workload.minDurationSeconds", _number),
    "requests": ("workload.minRequests", _number),
    "questions": ("quality.questions", _file),
    "slo_ttft": ("slo.ttftSeconds", _number),
    "slo_tpot": ("slo.tpotSeconds", _number),
    "slo_latency": ("slo.latencySeconds", _number),
    "slo_percentile": ("slo.percentile", _number),
}


def manifest_of(urls: list[str], flags: Mapping[str, Any]) -> tuple[dict[str, Any], BenchmarkRun]:
    """The manifest as a user would write it, and checked. Without a model, the server is asked for its name."""
    if stray := [url for url in urls if re.fullmatch(r"\d+,?", url)]:
        raise InputError(f"{stray[0]} is not a URL; write a list with commas and no spaces, such as 1,4,16")
    endpoint: dict[str, Any] = {"url": urls[0]} if len(urls) == 1 else {"urls": urls}
    source = flags["model"] or "model"
    spec: dict[str, Any] = {
        "accelerators": [{"name": flags["name"], "endpoint": endpoint}],
        "models": [{"name": model_name(source), "source": source}],
    }
    document, run, target = completed("measure", spec, flags, in_flags)
    return (document, run) if flags["model"] else manifest_of(urls, {**flags, "model": _only_model(target)})


def completed(
    name: str, spec: dict[str, Any], flags: Mapping[str, Any], reword: Callable[[str], str]
) -> tuple[dict[str, Any], BenchmarkRun, plan.Target]:
    """Adds the workload and the goals to a spec of one target, and checks it."""
    spec["workload"] = _workload_in(flags["workload"]) if flags["workload"] else {}
    for flag, (path, convert) in _FIELDS.items():
        if flags.get(flag) is not None:
            *parents, field = path.split(".")
            parent = reduce(lambda part, name: part.setdefault(name, {}), parents[1:], _top(parents[0], spec))
            try:
                parent[field] = convert(flags[flag])
            except ValueError:
                raise InputError(f"{_flag(flag)}: expected numbers, such as 1,16,1024") from None
    if flags["speed"] and "path" not in spec["workload"]["trace"]:
        raise InputError("--speed is for a trace; add --trace FILE")
    _fill_in(spec, flags["search"])
    document = {
        "apiVersion": "wattbench.dev/v1alpha1",
        "kind": "BenchmarkRun",
        "metadata": {"name": name},
        "spec": spec,
    }
    try:
        run = manifest.parse(document)
        (target,) = plan.targets(run)
    except InputError as error:
        raise InputError(reword(str(error))) from None
    return document, run, target


def carry_out(
    document: dict[str, Any], run: BenchmarkRun, flags: Mapping[str, Any], reword: Callable[[str], str]
) -> int:
    """Prints the manifest or runs it, and returns the exit code."""
    if flags["print_manifest"]:
        style: dict[str, Any] = {"sort_keys": False, "default_flow_style": None, "allow_unicode": True}
        print(yaml.dump(document, Dumper=documents.Dumper, **style), end="")
        return 0

    from wattbench.cli.local import run_here

    return run_here(run, Path(), flags["out"], [], flags["fresh"], reword)


def _top(name: str, spec: dict[str, Any]) -> Any:
    return spec["accelerators"][0]["endpoint"] if name == "endpoint" else spec.setdefault(name, {})


def _workload_in(path: Path) -> dict[str, Any]:
    found = [document.value for document in documents.read(path)]
    if len(found) != 1 or not isinstance(found[0], dict) or not isinstance(found[0].get("workload"), dict):
        raise InputError(f"--workload {path}: must hold one key, `workload`; give a whole manifest to `wattbench run`")
    if others := [str(key) for key in found[0] if key != "workload"]:
        raise InputError(f"--workload {path}: {others[0]!r} would not be used; give it in flags, or run a manifest")
    return dict(found[0]["workload"])


def _fill_in(spec: dict[str, Any], search: float | None) -> None:
    load = spec["workload"]
    if implied := "Trace" if "trace" in load else "Poisson" if "requestsPerSecond" in load else None:
        load.setdefault("pattern", implied)
    if load.get("api", GENERATIVE[0]) in GENERATIVE and load.keys().isdisjoint(("trace", "mix", "preset", "steps")):
        load.setdefault("outputTokens", [OUTPUT_TOKENS])
    if search is not None:
        bound = plan.search_bound(str(load.get("pattern")))
        spec["search"] = {bound: _number(search)}


def _only_model(target: plan.Target) -> str:
    try:
        with Endpoint(target, Site(Path(), Path())).start() as up:
            names = up.model_names()
    except (InputError, TargetError) as error:
        error.args = (in_flags(str(error)),)
        raise
    if len(names) == 1:
        return names[0]
    if not names:
        raise InputError("--model: the server's /v1/models lists none; give the name, and check WATTBENCH_API_KEY")
    raise InputError(f"--model: the server has several; use one of {', '.join(map(repr, names[:20]))}")


def model_name(source: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", Path(source).name.lower())[:40].strip("-") or "model"


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def in_flags(message: str) -> str:
    """The message with flags in place of the manifest's fields."""
    paths = {re.escape(path): _flag(flag) for flag, (path, _) in reversed(_FIELDS.items())}
    places = {rf"(spec\.(accelerators\[0\]\.)?)?\b{path}\S*?(?=:)": flag for path, flag in paths.items()} | {
        r"spec\.accelerators\[0\]\.name": "--name",
        r"spec\.accelerators\[0\]\.endpoint\.tls: a ": "",
        r"spec\.accelerators\S*?(?=:)": "URL",
        r"spec\.models\S*?(?=:)": "--model",
        r"spec\.search[.\w]*": "--search",
        r"spec\.slo": "--slo-ttft, --slo-tpot or --slo-latency",
        r"spec\.workload: ": "",
        r"raise maxModelLen,? or ": "",
        r", or apiKeySecretRef on a cluster": "",
        r"`source`": "--model",
        r"comes from a Secret, but is not set; .*": "is not set; set it to the header's value",
        r"\braise requestTimeoutSeconds\b": "raise requestTimeoutSeconds in a --workload file",
        r"\bconcurrency(?= is for| instead)": "--concurrency",
        r"(?<=remove )prompts\b|(?<=used with )prompts\b": "--prompts",
        r"trace and steps|steps and trace": "--trace",
        r"a mix or preset\b": "--preset or a mix",
    }
    for flag, (path, _) in reversed(_FIELDS.items()):
        parent, field = path.split(".")[-2:]
        # A field whose name is a plain word is known by its parent, or by the quotes around it.
        named = rf"`?\b(endpoint\.)?{parent}\.{field}\b`?|`{field}`" + rf"|`?\b{field}\b`?" * (not field.islower())
        places |= {rf"`{field}: (\w+)`": rf"`{_flag(flag)} \1`", named: _flag(flag)}
    for place, flag in places.items():
        message = re.sub(place, flag, message)
    return message
