"""A server's traffic, from the histograms of its /metrics. Pure."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from statistics import NormalDist

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from wattbench.api.errors import InputError
from wattbench.profile.imitation import Lengths, Observed

Totals = Counter[tuple[str, float | None]]  # by a sample's name and its bucket's bound

LEAST_REQUESTS = 20
_INPUT, _OUTPUT = "vllm:request_prompt_tokens", "vllm:request_generation_tokens"
_COMPUTED = "vllm:request_prefill_kv_computed_tokens"
_OURS = re.compile(r"^vllm:(?:request_\w+_tokens_(?:bucket|sum|count)|(?:gpu_)?prefix_cache_\w+_total)[{ ].*", re.M)
_SHARES = (np.arange(1000) + 0.5) / 1000
_probit = np.vectorize(NormalDist().inv_cdf)


def totals(text: str, model: str | None) -> Totals:
    """Over all of the server's engines."""
    try:
        families = list(text_string_to_metric_families("\n".join(_OURS.findall(text))))
    except (ValueError, IndexError) as error:
        raise InputError(f"the metrics are not in Prometheus's format ({error})") from None
    samples = [sample for family in families for sample in family.samples if math.isfinite(sample.value)]
    models = sorted({sample.labels.get("model_name", "") for sample in samples})
    if models and (model not in models if model else len(models) > 1):
        raise InputError(f"--model: the metrics are of {', '.join(map(repr, models[:20]))}; name one")
    found: dict[tuple[str, float | None], float] = {}
    for sample in samples:
        if model in (None, sample.labels.get("model_name")):
            key = sample.name, float(sample.labels["le"]) if "le" in sample.labels else None
            found[key] = found.get(key, 0) + sample.value
    if (f"{_INPUT}_count", None) not in found or (f"{_OUTPUT}_count", None) not in found:
        raise InputError(
            f"the metrics have no histograms {_INPUT} and {_OUTPUT}; profile a trace of the server instead"
        )
    for name in (_INPUT, _OUTPUT, _COMPUTED):
        parts = {(f"{name}_count", None), (f"{name}_sum", None), (f"{name}_bucket", math.inf)}
        if 0 < len(parts & found.keys()) < len(parts):
            raise InputError(f"the histogram {name} lacks some of its lines; save all of /metrics again")
    return Counter({key: round(value) for key, value in found.items()})


def since(before: Totals, after: Totals) -> Totals:
    if any(after[key] < value for key, value in before.items()):
        raise InputError("a counter fell, so the server restarted or a gateway shows several; give one server's URL")
    return Counter({key: value - before[key] for key, value in after.items()})


def observed(found: Totals, seconds: float | None) -> Observed:
    requests, prompts = found[f"{_INPUT}_count", None], found[f"{_INPUT}_sum", None]
    if requests < LEAST_REQUESTS:
        raise InputError(f"only {requests} requests were seen, and {LEAST_REQUESTS} are needed; watch it for longer")
    if found[f"{_COMPUTED}_count", None] >= 0.9 * requests:
        new = _lengths(found, _COMPUTED)
    else:  # an older server: every prompt is taken to have had the same share in the cache
        hits, queries = (
            found[f"vllm:prefix_cache_{name}_total", None] or found[f"vllm:gpu_prefix_cache_{name}_total", None]
            for name in ("hits", "queries")
        )
        whole, kept = _lengths(found, _INPUT), 1 - hits / max(1, hits, queries)
        new = Lengths(lambda share: kept * whole.at(share), kept * whole.mean)
    cached = max(0, prompts / requests - new.mean)
    return Observed(requests, new, cached, _lengths(found, _OUTPUT), requests / seconds if seconds else None)


def _lengths(found: Mapping[tuple[str, float | None], int], name: str) -> Lengths:
    """Buckets are wide. Within each, lengths lie as a lognormal's would, and then lean as far as the mean demands."""
    count = max(1, found[f"{name}_count", None])
    mean = max(1, found[f"{name}_sum", None] / count)
    buckets = sorted(
        (bound, total / count) for (key, bound), total in found.items() if key == f"{name}_bucket" and bound
    )
    finite = [(bound, share) for bound, share in buckets if bound < math.inf]
    if not finite:
        raise InputError(f"the histogram {name} has no buckets; profile a trace of the server instead")
    bounds, below = np.array([(0.5, 0), *finite, (max(2.5 * finite[-1][0], 4 * mean), 1)]).T
    place = below.searchsorted(_SHARES)
    scores, edges = _probit(_SHARES), _probit(below.clip(1e-4, 1 - 1e-4))
    within = (scores - edges[place - 1]) / (edges[place] - edges[place - 1])
    low, ratio = bounds[place - 1], bounds[place] / bounds[place - 1]
    leanings = [low * ratio**within**power for power in np.geomspace(0.02, 50, 400)]
    values = min(leanings, key=lambda each: abs(each.mean() - mean))
    return Lengths(lambda share: float(np.interp(share, _SHARES, values)), mean)
