"""The Engine seam: all that wattbench knows of one kind of server. Pure.

To add an engine, write a module here whose `ENGINE` is an `Engine`, and add its name to `EngineName` in the API.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wattbench.api.errors import InputError
from wattbench.api.serving import Serving
from wattbench.api.tune import Value
from wattbench.engines import logs, settings
from wattbench.engines.arguments import USUAL, Arguments
from wattbench.engines.product import Advice, Product
from wattbench.engines.threads import Cpus

LOOPBACK = "127.0.0.1"
# The sockets between a server's workers would otherwise listen on the node's network.
ON_LOOPBACK: dict[str, str | None] = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo")
_ADDRESS = dict.fromkeys(("--host", "--port"), "the server listens on loopback, at a port that wattbench picks")


class MANAGED:
    """Why a flag that decides each of these is refused."""

    model = "name the model in `source`"
    revision = "use the model's `revision`"
    name = "the model is served under its `source`"
    settings = "settings in a file cannot be checked or recorded, so give them as fields or args"
    devices = "the server could use other devices than those metered"
    node = "only this node's devices are metered"
    token = "the command line is recorded, so use hubTokenSecretRef, or HF_TOKEN locally"
    access = "the server listens on loopback, where only wattbench calls it"
    api = "wattbench calls the server's usual HTTP API"


@dataclass(frozen=True)
class Request:
    serving: Serving
    model: str  # the weights, or only the model's name
    port: int
    handles: list[str]
    compiled: Path | None = None
    prefix_caching: bool = False  # the cache must be on, as the workload shares prefixes
    sdk_version: str | None = None
    allows_caching: bool = False  # the engine's own default will do; with neither, the cache is off
    api: str = "Completions"
    host: str = LOOPBACK  # to listen on
    key: str | None = None  # to ask of callers, as a server beyond loopback must

    @property
    def caching(self) -> bool | None:
        """Whether to turn the prefix cache on or off. None leaves it to the engine."""
        return self.prefix_caching or (None if self.allows_caching else False)


@dataclass(frozen=True)
class Command:
    argv: list[str]
    served_name: str
    env: dict[str, str | None] = field(default_factory=dict)  # changes to the runner's own; None unsets


class Engine(Product, ABC):
    needs_weights = True  # otherwise the server finds its own model
    takes_one_file = False  # as well as a model's folder
    needs_gguf = False  # it loads no other format
    adapts_checkpoint = False  # it narrows float32, and checks or stretches the context, by itself
    compiles = False  # its model is compiled for Cloud AI 100 first
    encodes = False  # it serves embeddings and reranking too
    syntax = USUAL
    causes: Sequence[tuple[str, str, str]] = ()  # of failure, beside the usual: a reason, its pattern and its remedy
    advice_on_fields = Advice()  # for a server that wattbench started, and whose settings are the manifest's

    def check(self, serving: Serving, *, generates: bool) -> Serving:
        """`serving` with its fields as the server will have them. Raises InputError for what cannot work."""
        if not (generates or self.encodes):
            raise InputError(
                "accelerator: `transformers serve` and compiled Qualcomm models only generate text; "
                "for embeddings or reranking, use vLLM on other devices, a Custom engine or an endpoint"
            )
        for word in serving.args:
            if flag := re.match(r"(--?[-\w]+)\s+\S", word):
                raise InputError(f"args: {flag[1]} and its value are in one entry; make them two")
        if serving.model.file and not self.takes_one_file:
            raise InputError("file: this engine does not load a GGUF file; remove it, or use the LlamaCpp engine")
        Arguments(serving, self.syntax).refuse(_ADDRESS)
        settled = self.settle(settings.lifted(serving, self.syntax))
        return settings.lifted(settled, self.syntax)  # again, as `auto` may contradict a default

    def settle(self, serving: Serving) -> Serving:
        """Fills in this engine's defaults, and refuses the settings that it lacks."""
        return serving

    def stretches_context(self, serving: Serving) -> bool:
        """Whether its arguments may give the model a longer context than the checkpoint states."""
        return False

    def takes_images(self, serving: Serving) -> bool:
        """False if no image can reach the model, whichever it is."""
        return True

    @abstractmethod
    def command(self, request: Request) -> Command: ...

    def space(self, serving: Serving, *, generates: bool) -> dict[str, list[Value]]:
        """The values that `tune: {}` tries, beside the splits into replicas."""
        return {}

    def tuning(self, serving: Serving, replica: int, cpus: Cpus, device_models: Sequence[str]) -> dict[str, str]:
        """Variables without which it runs below its usual speed on this host. Each yields to the user's own."""
        return {}

    def failure(self, log: str) -> tuple[str, str]:
        """Why it did not start: a reason and a message."""
        return logs.cause(log, own=self.causes)

    def facts(self, log: str) -> dict[str, Any]:
        """Its version, its dtype and how long it loaded, as far as its log tells."""
        return logs.startup_facts(log)
