"""The operator's Jobs without the operator, for tenants who cannot install a CRD."""

from collections.abc import Sequence
from typing import Any

from wattbench.api.errors import InputError
from wattbench.api.labels import DEFAULT_IMAGE
from wattbench.api.pod import Stage
from wattbench.api.spec import BenchmarkRun
from wattbench.controller import jobs, tasks


def render(
    run: BenchmarkRun, stage: Stage, names: Sequence[str], runner: jobs.RunnerImage, *, openshift: bool
) -> list[dict[str, Any]]:
    pipelines = {pipeline.target.name: pipeline for pipeline in tasks.pipelines(run)}
    if unknown := [name for name in names if name not in pipelines]:
        raise InputError(f"--target: no target is named {unknown[0]!r}; use one of {', '.join(pipelines)}")
    if run.spec.suspend:
        raise InputError("spec.suspend: the run is suspended, but plain Jobs start at once; remove the field")
    chosen = [pipelines[name].tasks for name in names or pipelines]
    # Nothing makes plain Jobs wait for each other, so a compilation fetches its own weights.
    superseded = {steps[0].name for steps in chosen if any(task.step == "compile" for task in steps)}
    wanted = {task.name: task for steps in chosen for task in steps if task.stage == stage}
    rendered = [
        jobs.build(task, runner, openshift=openshift) for name, task in wanted.items() if name not in superseded
    ]
    if not rendered:
        raise InputError("--stage: nothing to prepare, which takes spec.cache and a model to download; use measure")
    policies = [policy for task in wanted.values() if (policy := jobs.network_policy(task))]
    for each in (*policies, *rendered) if run.metadata.namespace else ():
        each["metadata"]["namespace"] = run.metadata.namespace
    for job in rendered:
        if run.spec.ttl_seconds_after_finished is not None:
            job["spec"]["ttlSecondsAfterFinished"] = run.spec.ttl_seconds_after_finished
    return [*policies, *rendered]


def notes(run: BenchmarkRun, stage: Stage, rendered: Sequence[dict[str, Any]], runner: jobs.RunnerImage) -> list[str]:
    """What the operator would have seen to, and the user now must."""
    found, count = [], sum(each["kind"] == "Job" for each in rendered)
    if runner.reference == DEFAULT_IMAGE:
        found.append(f"{DEFAULT_IMAGE} is in no registry; unless the nodes hold it, push it and give --runner-image")
    if stage == "measure" and run.spec.cache:
        found.append("apply `--stage prepare` first and let it finish, or these Jobs download while they hold devices")
    if count > (run.spec.scheduling.max_parallel or count):
        found.append(f"plain Jobs ignore scheduling.maxParallel, so all {count} start at once; pick with --target")
    if count < len(rendered):
        found.append(
            f"a Job that lacks some of its nodes for {run.spec.scheduling.gather_seconds} s fails, to give the others "
            "back; delete it and apply it again when they are free"
        )
    return found
