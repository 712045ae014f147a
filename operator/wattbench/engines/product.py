"""What wattbench knows of a kind of server while it runs, whoever started it. Pure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

Ask = Callable[[str], Mapping[str, Any]]  # the JSON object at one of the server's paths; empty if there is none


class Sample(NamedTuple):
    name: str  # without `_total`
    labels: Mapping[str, str]
    value: float


@dataclass(frozen=True)
class Advice:
    """The remedies in findings. The defaults suit a server of which nothing is known."""

    batch: str = "turn on continuous batching, or let the server run more requests at once"
    admit: str = "let the server run more requests at once"
    sleep: str = "make its threads sleep (OMP_WAIT_POLICY=PASSIVE, or the engine's own polling option)"
    threads: str = "give the engine fewer threads"
    offload: str = "check that no layer is offloaded to the CPU"
    widen: str = "use float32"


class Product:
    metrics: Mapping[str, str] = {}  # our name for each of its figures
    metrics_path = "/metrics"
    advice = Advice()  # in its own words, for a server that somebody else started

    def version(self, ask: Ask) -> str | None:
        """None if the server is not of this kind, and empty if it is but tells no version."""
        return None

    def context_tokens(self, ask: Ask) -> int | None:
        """The most tokens of one request and its reply, where /v1/models does not tell that truly."""
        return None

    def figures(self, samples: Iterable[Sample]) -> dict[str, float]:
        """Each figure over all of a server's workers. Releases that give both names of one give it once here."""
        readings: dict[str, list[float]] = defaultdict(list)
        for sample in samples:
            readings[sample.name].append(sample.value)
        return {
            self.metrics[name]: sum(values) / (len(values) if self.metrics[name] == "kv_cache_usage" else 1)
            for name, values in readings.items()
        }


@dataclass(frozen=True)
class Identity:
    """What a running server turned out to be."""

    engine: str | None = None
    version: str | None = None
    context_tokens: int | None = None
    metrics_path: str = Product.metrics_path
    advice: Advice = Product.advice


def text(value: object) -> str | None:
    """A server's word, if it is one."""
    return value[:100] if isinstance(value, str) and value else None


def count(value: object) -> int | None:
    return value if type(value) is int and value > 0 else None


def listed_models(reply: object) -> list[dict[str, Any]]:
    """The entries in an answer of /v1/models, whatever it holds."""
    listed = reply.get("data") if isinstance(reply, Mapping) else None
    return [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []


def of_models(ask: Ask, field: str) -> object:
    """What all of the server's models have in that field. A gateway's may differ, and then none speaks for it."""
    entries = listed_models(ask("/v1/models"))
    values = [entry.get(field) for entry in entries if not entry.get("parent")]  # an adapter has a parent
    return values[0] if values and values.count(values[0]) == len(values) else None
