"""Lays a run out as Jobs: for each target a download, a compilation and the measurement, as far as it needs them.

Names come from the user's spec without its defaults, and never from a rendered pod, so a newer operator finds the
Jobs of an older one and restarts nothing.
"""

from dataclasses import dataclass
from typing import Any, Literal

from wattbench import plan
from wattbench.api import labels
from wattbench.api.accelerators import Accelerator, Resources, Server
from wattbench.api.errors import InputError
from wattbench.api.model import Model, digest
from wattbench.api.pod import HUB_TOKEN_ENV, Stage
from wattbench.api.serving import Serving
from wattbench.api.spec import BenchmarkRun, ModelSpec, Spec
from wattbench.engines.arguments import Arguments

Step = Literal["download", "compile", "measure"]

# Variables of the server's environment that also say how to reach the Hub.
HUB_ENV = {"HF_ENDPOINT", HUB_TOKEN_ENV, "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}


@dataclass(frozen=True)
class Task:
    """One Job, before it is rendered."""

    name: str
    step: Step
    target: plan.Target
    spec: Spec
    place: str  # of its accelerator in the manifest
    namespace: str | None  # a manifest may leave it to kubectl

    @property
    def stage(self) -> Stage:
        return "measure" if self.step == "measure" else "prepare"

    @property
    def runs_a_server(self) -> bool:
        return self.step == "measure" and self.target.launches

    @property
    def nodes(self) -> int:
        return self.target.variant.nodes if self.step == "measure" else 1

    def competes_with(self, other: "Task") -> bool:
        """Whether one could leave the other with only part of its nodes. Kueue sees to that itself."""
        alike = self.runs_a_server and other.runs_a_server and self.place == other.place
        return alike and max(self.nodes, other.nodes) > 1 and not self.spec.scheduling.queue_name

    @property
    def labels(self) -> dict[str, str]:
        """Those that tell its pods from all others."""
        target = self.target
        own = {labels.MODEL: target.model.name, labels.VARIANT: target.variant.name}
        return {labels.RUN: target.run, labels.ROLE: self.stage} | ({} if self.step == "download" else own)

    @property
    def claims(self) -> dict[str, str]:
        """The claims that it mounts, by volume name."""
        used = {"results": self.spec.results, "cache": self.spec.cache if self.target.launches else None}
        return {volume: claim.claim_name for volume, claim in used.items() if claim}


@dataclass(frozen=True)
class Pipeline:
    """The Jobs of one target, in order. Targets of one model share their download."""

    target: plan.Target
    revision: str
    tasks: tuple[Task, ...]


def pipelines(run: BenchmarkRun, uid: str = "") -> list[Pipeline]:
    """Raises InputError for a run that could run locally but not on a cluster."""
    spec, targets = run.spec, plan.targets(run)
    places = {accelerator.name: f"spec.accelerators[{index}]" for index, accelerator in enumerate(spec.accelerators)}
    claims = [claim and claim.claim_name for claim in (spec.results, spec.cache)]
    queueing = _chosen(spec.scheduling, "max_parallel", "gather_seconds")

    def task(step: Step, target: plan.Target, identity: Any, place: str) -> Task:
        suffix = ("-compile-" if step == "compile" else "-") + digest([identity, step, claims, queueing, uid], 10)
        words = f"{target.run}-{target.name}".replace(".", "-")
        room = 63 if target.variant.nodes == 1 else 60  # an Indexed Job's pods are named after it and their index
        return Task(words[: room - len(suffix)].rstrip("-") + suffix, step, target, spec, place, run.metadata.namespace)

    downloads: dict[tuple[str, ...], Task] = {}
    # A Qualcomm accelerator's `prepare` is meant for the compiler, so another's suits the download better.
    for target in sorted(targets, key=_compiles):
        _check(spec, target, places[target.accelerator.name])
        if spec.cache and target.needs_weights and _weights(target) not in downloads:
            download = _download_target(run, target)
            downloads[_weights(target)] = task("download", download, _chosen(download), places[target.accelerator.name])

    found = []
    for target in targets:
        place = places[target.accelerator.name]
        steps = [downloads[_weights(target)]] if spec.cache and target.needs_weights else []
        if _compiles(target):
            compiled = _chosen(target, *type(target).model_fields.keys() - Serving.model_fields.keys())
            steps.append(task("compile", target, [compiled, target.results_path], place))
        identity = _chosen(target)
        identity["accelerator"].pop("prepare", None)
        patience = {"gatherSeconds": spec.scheduling.gather_seconds} if target.variant.nodes > 1 else {}
        steps.append(task("measure", target, identity | patience, place))
        found.append(Pipeline(target, digest([identity, claims], 10), tuple(steps)))
    return found


def _chosen(model: Model, *exclude: str) -> dict[str, Any]:
    """What the user chose. A field that a later version adds, and that they leave alone, does not show."""
    fields = model.model_dump(mode="json", exclude_defaults=True, exclude=set(exclude))
    return {name: value for name, value in fields.items() if value != {}}


def _weights(target: plan.Target) -> tuple[str, ...]:
    """The source, the revision and any GGUF file of them, then any arguments that select other files."""
    mistral = Arguments(target).get("--load-format") == "mistral"
    file = target.model.file or "*.gguf" * target.engine.needs_gguf
    return target.model.source, target.model.revision, file, *(["--load-format", "mistral"] if mistral else [])


def _compiles(target: plan.Target) -> bool:
    return target.needs_weights and target.engine.compiles


def _download_target(run: BenchmarkRun, target: plan.Target) -> plan.Target:
    """Holds only what a download depends on, so that other edits leave it running."""
    prepare = target.accelerator.prepare
    if _compiles(target):
        prepare = prepare.model_copy(update={"resources": Resources()})
    source, revision, _, *args = _weights(target)
    env = [variable for variable in target.env if variable.name.upper() in HUB_ENV]
    model, server = (
        target.model,
        Server(engine=target.accelerator.server.engine) if target.engine.needs_gguf else Server(),
    )
    spec = Spec(
        accelerators=[Accelerator(name="download", vendor="CPU", prepare=prepare, server=server)],
        models=[ModelSpec(name=model.name, source=source, revision=revision, file=model.file, args=args, env=env)],
        results=run.spec.results,
        cache=run.spec.cache,
        hubTokenSecretRef=run.spec.hub_token_secret_ref,
    )
    return plan.targets(run.model_copy(update={"spec": spec}))[0]


def _check(spec: Spec, target: plan.Target, place: str) -> None:
    if spec.results is None:
        raise InputError("spec.results: a run on a cluster needs a volume; add `results: {claimName: NAME}`")
    if target.launches and not target.accelerator.image:
        raise InputError(f"{place}.image: a run on a cluster needs the server's image; name one, with its version")
    if _compiles(target) and spec.cache is None:
        raise InputError(
            f"spec.cache: {target.name} is compiled before it is served, which takes too long to hold a node for; "
            "add `cache: {claimName: NAME}`"
        )
