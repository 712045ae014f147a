"""Finds a target's engine, checks its settings, and gives the command that starts it."""

from dataclasses import replace
from importlib import import_module
from typing import TypeVar, get_args

from wattbench.api import pod
from wattbench.api.accelerators import EngineName
from wattbench.api.errors import InputError
from wattbench.api.serving import Serving
from wattbench.engines import settings
from wattbench.engines.engine import Command, Engine, Request
from wattbench.engines.vendors import vendor_of

S = TypeVar("S", bound=Serving)

_ENV: dict[str, str | None] = {
    "PYTHONUNBUFFERED": "1",  # or a killed server's last words are lost
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    pod.API_KEY_ENV: None,
}


def engine_of(serving: Serving) -> Engine:
    name = serving.accelerator.server.engine
    return _engine(vendor_of(serving).own_builds.get(name, name))


def every_engine() -> dict[str, Engine]:
    return {name: _engine(name) for name in get_args(EngineName)}


def check(serving: S, *, generates: bool = True) -> S:
    """Returns `serving` with its fields as the server will have them, whether they were set by args or by default.

    Raises InputError, starting with the field's name, for a combination that cannot work. `generates` is false for a
    workload of embeddings or reranking.
    """
    settled = settings.with_own_weights(serving)
    if settled.model.file and not (serving.launches and engine_of(serving).needs_weights):
        raise InputError("file: would have no effect, as this server finds its own model; remove it")
    if serving.launches:
        _check_devices(serving)
        settled = engine_of(serving).check(settled, generates=generates)
    else:
        _refuse_launch_settings(serving)
    return serving.model_copy(update={"model": settled.model, "variant": settled.variant})


def launch(request: Request) -> Command:
    """The engine's command, with the variables of the manifest and those that every server gets."""
    command = engine_of(request.serving).command(request)
    env = _ENV | command.env
    for variable in request.serving.env:
        if request.key and env.get(variable.name) == request.key:
            continue  # the key that was made for the attempt replaces the user's
        if variable.value is None:
            env.pop(variable.name, None)  # a Secret's value is in the runner's environment already
        else:
            env[variable.name] = variable.value
    return replace(command, env=env)


def _engine(name: str) -> Engine:
    engine: Engine = import_module(f"{__package__}.{name.lower()}").ENGINE
    return engine


def _refuse_launch_settings(serving: Serving) -> None:
    variant = serving.variant
    for field, is_set, fix in (
        ("args", variant.args, "remove them"),
        ("env", variant.env, "remove it"),
        ("backgroundCpuLoad", variant.background_cpu_load, "remove it"),
        ("devices", variant.devices > 1, "declare them in the accelerator's endpoint.devices"),
        ("nodes", variant.nodes > 1, "remove it"),
        ("replicas", variant.replicas > 1, "declare them in the accelerator's endpoint.replicas"),
    ):
        if is_set:
            raise InputError(f"{field}: would have no effect, as an endpoint is already running; {fix}")


def _check_devices(serving: Serving) -> None:
    devices, per_node = serving.per_node.devices, serving.accelerator.devices_per_node
    if serving.variant.devices > 1 and not devices:
        raise InputError("devices: a CPU has none to count; remove it, and size the pod with resources.cpu")
    if per_node and devices > per_node:
        raise InputError(f"devices: {devices} do not fit a node whose devicesPerNode is {per_node}; use fewer")
    for variable in serving.env:
        if variable.name in vendor_of(serving).device_env:
            raise InputError(
                f"env: remove {variable.name}, or the server could use other devices than those metered; "
                "to pick devices in a local run, set it in wattbench's own environment"
            )
