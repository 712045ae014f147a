"""llama.cpp's `llama-server`: its command line, its threads, its log and its metrics."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from wattbench.api.errors import InputError
from wattbench.api.serving import Serving
from wattbench.api.tune import Value
from wattbench.engines import settings, threads
from wattbench.engines.arguments import Arguments, Syntax
from wattbench.engines.engine import MANAGED, Command, Engine, Request
from wattbench.engines.product import Advice, Ask, Sample, count, text
from wattbench.engines.vendors import vendor_of

DEFAULT_SLOTS = 4  # as llama-server has, but with a context of its own for each
ALL_LAYERS = 999
_CONTEXT_STEP = 256  # to which it rounds a slot's context

_ALIASES = {
    "-m": "--model",
    "-mu": "--model-url",
    "-dr": "--docker-repo",
    "-a": "--alias",
    "-hft": "--hf-token",
    "-hf": "--hf-repo",
    "-hfr": "--hf-repo",
    "-hff": "--hf-file",
    "-mm": "--mmproj",
    "-mmu": "--mmproj-url",
    "-c": "--ctx-size",
    "-np": "--parallel",
    "-b": "--batch-size",
    "-ub": "--ubatch-size",
    "-t": "--threads",
    "-fa": "--flash-attn",
    "-ctk": "--cache-type-k",
    "-ctv": "--cache-type-v",
    "-ngl": "--n-gpu-layers",
    "--gpu-layers": "--n-gpu-layers",
    "-dev": "--device",
    "-sm": "--split-mode",
    "-cram": "--cache-ram",
    "--embedding": "--embeddings",
    "--rerank": "--reranking",
}
_SYNTAX = Syntax(_ALIASES, fields={"max_num_seqs": "--parallel"}, abbreviates=False)
_RESERVED = {
    **dict.fromkeys(("--model", "--model-url", "--docker-repo", "--hf-repo", "--models-dir"), MANAGED.model),
    "--hf-file": "name it in `file`",
    "--alias": MANAGED.name,
    "--models-preset": MANAGED.settings,
    "--hf-token": MANAGED.token,
    "--device": MANAGED.devices,
    "--rpc": MANAGED.node,
    **dict.fromkeys(("--api-key", "--api-key-file", "--ssl-cert-file", "--ssl-key-file"), MANAGED.access),
    "--api-prefix": MANAGED.api,
    "--ctx-size": "the slots share it, so give the context of one request in maxModelLen",
    "--sleep-idle-seconds": "idle power is measured with the model loaded",
}
_PRESET = re.compile(r"--(?!spec-).+-default|--fim-.+")  # such as --gpt-oss-20b-default, which fetches that model
# It takes most flags from variables too. These would change what the results name, unseen.
_RESERVED_ENV = {
    *(f"LLAMA_ARG_{flag[2:].upper().replace('-', '_')}" for flag in _RESERVED),
    *(f"LLAMA_ARG_{name}" for name in ("HOST", "PORT", "N_PARALLEL", "N_GPU_LAYERS", "SPLIT_MODE", "CACHE_PROMPT")),
    *(f"LLAMA_ARG_{name}" for name in ("CACHE_TYPE_K", "CACHE_TYPE_V", "MMPROJ", "MMPROJ_URL", "NO_CACHE_PROMPT")),
    "LLAMA_API_KEY",
}
_CACHE_FLAGS = ("--cache-type-k", "--cache-type-v")
_CACHE_TYPES = ("f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "iq4_nl", "q5_0", "q5_1")
_CACHING = {True: "--cache-prompt", False: "--no-cache-prompt"}
_ENCODERS = {"Embeddings": "--embeddings", "Rerank": "--reranking"}
_METRICS = {
    "requests_processing": "running",
    "requests_deferred": "waiting",
    "prompt_tokens": "prompt_tokens",  # without those from the cache
    "prompt_tokens_cached": "prefix_cache_hits",  # newer builds have it
    "tokens_predicted": "generated_tokens",  # it moves when a request ends
}
_EXACT = 10**6  # it prints six digits of a counter
_CAUSES = [
    (
        "OutOfMemory",
        r"cudaMalloc failed|(failed|unable) to allocate .*buffer|insufficient memory",
        "Use more devices or memory, a lower maxModelLen or maxNumSeqs, or a smaller GGUF file.",
    ),
    (
        "BadArgument",
        r"error: invalid argument: |error while handling (argument|environment variable)|requires (Flash|flash_attn)",
        "Check the variant and its args against `llama-server --help`.",
    ),
    (
        "UnsupportedModel",
        r"error loading model: ",
        "Use a newer build of llama.cpp if the model is new to it, or get the GGUF file again if it is damaged.",
    ),
    ("PortInUse", r"couldn't bind HTTP server socket", "Run it again."),
]
# Its log's own clock: minutes, seconds, milliseconds and microseconds.
_LOADING = re.compile(r"^(\d{1,6})\.(\d\d)\.(\d{3})\.\d{3} I .*\b(?:loading model|model loaded)\b", re.MULTILINE)
_BUILT_FOR = re.compile(r"system_info: .*\| CPU : (.*)")


class LlamaCpp(Engine):
    takes_one_file = needs_gguf = encodes = True
    syntax = _SYNTAX
    causes = _CAUSES
    metrics = {f"llamacpp:{name}": ours for name, ours in _METRICS.items()}
    advice = Advice(
        batch="raise --parallel",
        admit="raise --parallel",
        sleep="give it --poll 0",
        threads="lower --threads",
        offload="check that --n-gpu-layers covers every layer",
        widen="use another GGUF file, such as Q8_0",
    )
    advice_on_fields = replace(advice, batch="raise maxNumSeqs", admit="raise maxNumSeqs")

    def settle(self, serving: Serving) -> Serving:
        arguments, variant = Arguments(serving, _SYNTAX), serving.variant
        if vendor_of(serving).torch_device is None:
            raise InputError(f"accelerator: llama.cpp cannot use {serving.accelerator.vendor} devices; use vLLM")
        arguments.refuse(_RESERVED | dict.fromkeys(filter(_PRESET.fullmatch, serving.args), MANAGED.model))
        for variable in serving.env:
            if variable.name in _RESERVED_ENV:
                raise InputError(f"env: remove {variable.name}; give that setting as a field or in args, to be checked")
        if variant.dtype:
            raise InputError("dtype: the GGUF file decides llama.cpp's precision; remove it, and name one in `file`")
        if variant.devices > 1 and arguments.get("--split-mode") == "none":
            raise InputError(f"args: --split-mode none uses one device, but `devices` is {variant.devices}; remove one")
        fields = {"max_num_seqs": variant.max_num_seqs or DEFAULT_SLOTS, "kv_cache_dtype": _cache_dtype(serving)}
        return serving.model_copy(update={"variant": variant.model_copy(update=fields)})

    def stretches_context(self, serving: Serving) -> bool:
        return Arguments(serving, _SYNTAX).has("--rope-scaling", "--rope-scale", "--override-kv")

    def takes_images(self, serving: Serving) -> bool:
        return Arguments(serving, _SYNTAX).has("--mmproj", "--mmproj-url")

    def command(self, request: Request) -> Command:
        serving = request.serving
        arguments, name, context = Arguments(serving, _SYNTAX), serving.model.source, serving.model.max_model_len
        slots = serving.variant.max_num_seqs or DEFAULT_SLOTS
        defaults = {
            "--ctx-size": context and slots * _CONTEXT_STEP * -(-context // _CONTEXT_STEP),
            **dict(zip(_CACHE_FLAGS, _cache_types(serving.variant.kv_cache_dtype), strict=False)),
            # Left to itself, it takes any GPU that it finds, and moves the layers that do not fit to the CPU.
            "--device": "none" if serving.on_own_cpus else None,
            "--n-gpu-layers": None if serving.on_own_cpus else ALL_LAYERS,
        }
        switches = ["--metrics", *filter(None, [_ENCODERS.get(request.api)])]
        if request.caching is not None and not arguments.has(*_CACHING.values()):
            switches.append(_CACHING[request.caching])
            # Or it would still copy each finished prompt's state to the host's memory.
            defaults["--cache-ram"] = None if request.caching else 0
        argv = [
            *(serving.accelerator.server.command or ["llama-server"]),
            *("--model", request.model, "--alias", name, "--host", request.host, "--port", str(request.port)),
            *arguments.unless_given(settings.flags(serving, _SYNTAX) | defaults),
            *(flag for flag in switches if not arguments.has(flag)),
            *serving.args,
        ]
        return Command(argv, name, dict.fromkeys(_RESERVED_ENV) | {"LLAMA_API_KEY": request.key})

    def space(self, serving: Serving, *, generates: bool) -> dict[str, list[Value]]:
        slots: dict[str, list[Value]] = {"maxNumSeqs": [1, 2, 4, 8, 16, 32, 64]}
        if not generates:  # an encoder refuses a text that is longer than one step
            return slots
        steps: dict[str, list[Value]] = {"--ubatch-size": [128, 256, 512, 1024, 2048]}
        is_stated = Arguments(serving, _SYNTAX).has(*_CACHE_FLAGS)
        return slots | steps | ({} if is_stated else {"kvCacheDtype": ["f16", "q8_0"]})

    def tuning(
        self, serving: Serving, replica: int, cpus: threads.Cpus, device_models: Sequence[str]
    ) -> dict[str, str]:
        """It counts the host's cores, whatever it may use. Its threads wait for each other, so ours needs its own."""
        cores = threads.within(sum(map(len, cpus.cores)) - 1, cpus.quota - 1)
        return {"LLAMA_ARG_THREADS": str(threads.within(cores / serving.replicas))}

    def facts(self, log: str) -> dict[str, Any]:
        times = [60 * int(minutes) + int(seconds) + int(ms) / 1e3 for minutes, seconds, ms in _LOADING.findall(log)]
        facts: dict[str, Any] = {}
        if "model loaded" in log and times[1:]:
            facts["weights_load_s"] = round(max(times) - min(times), 3)
        if built := _BUILT_FOR.search(log):
            facts["cpu_features"] = [name.lower() for name in re.findall(r"(\w+) = 1", built[1])]
        return facts

    def version(self, ask: Ask) -> str | None:
        props = ask("/props")
        return (text(props.get("build_info")) or "") if "total_slots" in props else None

    def context_tokens(self, ask: Ask) -> int | None:
        slot = ask("/props").get("default_generation_settings")
        return count(slot.get("n_ctx")) if isinstance(slot, dict) else None

    def figures(self, samples: Iterable[Sample]) -> dict[str, float]:
        """A counter is left out once its rounding could pass for others' tokens, or for cache hits."""
        found = super().figures(samples)
        if (hits := found.pop("prefix_cache_hits", None)) is not None and (read := found.get("prompt_tokens")):
            found["prompt_tokens"] = read + hits
            found |= (
                {"prefix_cache_hits": hits, "prefix_cache_queries": read + hits} if max(read, hits) < _EXACT else {}
            )
        if found.get("generated_tokens", 0) >= 10 * _EXACT:
            del found["generated_tokens"]
        return found


ENGINE = LlamaCpp()


def _cache_types(dtype: str | None) -> list[str]:
    """Of the keys and of the values: `q8_0` is both, and `q8_0/f16` one of each."""
    return (dtype.split("/", 1) * 2)[:2] if dtype else []


def _cache_dtype(serving: Serving) -> str | None:
    stated, arguments = serving.variant.kv_cache_dtype, Arguments(serving, _SYNTAX)
    types = _cache_types(stated or "f16")
    for index, flag in enumerate(_CACHE_FLAGS):
        if (word := arguments.get(flag)) is not None:
            if stated and word != types[index]:
                raise InputError(f"args: {flag} {word} contradicts kvCacheDtype: {stated}; remove one")
            types[index] = word
    for word in types:
        if word not in _CACHE_TYPES:
            raise InputError(f"kvCacheDtype: llama.cpp has no {word!r}; use one of {', '.join(_CACHE_TYPES)}")
    return "/".join(dict.fromkeys(types)) if stated or arguments.has(*_CACHE_FLAGS) else None
