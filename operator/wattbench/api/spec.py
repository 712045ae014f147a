"""The BenchmarkRun resource: the one source of the CRD, the JSON schema and the field reference."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from wattbench.api.accelerators import Accelerator, Arguments, Env
from wattbench.api.goals import Quality, Search, Slo
from wattbench.api.model import Keyed, Model, Name, ObjectName, VolumePath, Word
from wattbench.api.sources import KeyRef
from wattbench.api.tune import Tune
from wattbench.api.workload import Workload

Context = Annotated[int, Field(ge=2, le=100_000_000)]
Source = Annotated[str, Field(max_length=1024, pattern=r"^[^-\s]([^\x00-\x1f]*\S)?$")]
GgufFile = Annotated[str, Field(max_length=512, pattern=r"^([^./\x00-\x1f][^/\x00-\x1f]*/)*[^/\x00-\x1f]+\.gguf$")]


class Variant(Model):
    name: Name
    """Second half of the target's name, `<model>.<variant>`."""
    accelerator: Name
    """Name of an entry in `spec.accelerators`."""
    source: Source | None = None
    """Replaces the model's `source`, and its `revision` and `file`, as for an engine that needs another format."""
    revision: Word | None = None
    """Replaces the model's `revision`."""
    file: GgufFile | None = None
    """Replaces the model's `file`."""
    devices: int = Field(1, ge=1, le=64)
    """Devices that the model is split over: by tensor parallelism, or with llama.cpp by layers."""
    replicas: int = Field(1, ge=1, le=64)
    """Servers on each node, each on `devices` devices of its own. Requests go to the least busy."""
    nodes: int = Field(1, ge=1, le=64)
    """Nodes that each run `replicas` servers. More than one needs a cluster, and claims with ReadWriteMany."""
    background_cpu_load: int = Field(0, ge=0, le=1024)
    """Busy processes that run beside the server, to show how it fares on a contended host."""
    dtype: Literal["float16", "bfloat16", "float32"] | None = None
    """Precision of weights and activations. Default: the engine's choice."""
    quantization: Word | None = None
    """Quantization method, in the engine's own words, such as fp8 or awq. With llama.cpp, a check on the GGUF
    file's type, such as Q4_K_M."""
    kv_cache_dtype: Word | None = None
    """Precision of the KV cache, in the engine's own words, such as fp8, q8_0 with llama.cpp, or mxint8 on Qualcomm.
    Default: the engine's choice."""
    max_num_seqs: Annotated[int, Field(ge=1, le=65_536)] | None = None
    """Most requests that the server runs at once. Default: the engine's choice, or 4 with llama.cpp and on Qualcomm."""
    args: Arguments = []
    """Server arguments, after the accelerator's and the model's."""
    env: Env = []
    """Server environment; overrides the accelerator's and the model's by name."""
    tune: Tune | None = None
    """Searches for the settings at which this variant does best within the SLO, starting from its own."""


class ModelSpec(Model):
    name: Name
    """First half of each target's name."""
    source: Source
    """A Hugging Face Hub id, a folder or a GGUF file. For an endpoint or a Custom engine, only the name sent in
    requests."""
    revision: Word = "main"
    """Branch, tag or commit on the Hub. It is pinned to a commit on first use, so a resumed run keeps its weights."""
    file: GgufFile | None = None
    """The GGUF file to load, as a path within `source`; of a model in shards, any one. Default: for llama.cpp, the
    only one there."""
    max_model_len: Context | None = None
    """Context length of one request, in tokens. Cells that do not fit are skipped. Default: what the server or the
    model reports, or 4096 on Qualcomm."""
    args: Arguments = []
    """Server arguments for every variant, after the accelerator's."""
    env: Env = []
    """Server environment for every variant; overrides the accelerator's by name."""
    variants: Annotated[Keyed[Variant], Field(min_length=1, max_length=32)] | None = None
    """Ways to serve this model, one target each. Default: one per accelerator, on one device."""


class Power(Model):
    policy: Literal["Required", "Optional"] | None = None
    """Required fails a target whose devices cannot be metered, before its model loads. Optional leaves power null.
    Default: Optional for CPU and for endpoints with no `meter` or `power`, else Required."""
    idle_seconds: float = Field(10, ge=0, le=3600)
    """How long power is measured with the model loaded and no requests. 0 skips it."""


class Results(Model):
    claim_name: ObjectName
    """PersistentVolumeClaim that results are written to. Deleting the run never deletes them."""
    path: VolumePath | None = None
    """Folder within the claim. Default: the run's name."""


class Cache(Model):
    claim_name: ObjectName
    """PersistentVolumeClaim for weights and compiled models, filled by a Job that holds no accelerator."""


class Scheduling(Model):
    max_parallel: Annotated[int, Field(ge=1, le=256)] | None = None
    """Most Jobs of this run at once. Default: no limit, or one if a claim lacks ReadWriteMany."""
    priority_class_name: ObjectName | None = None
    """PriorityClass of the pods."""
    queue_name: Annotated[ObjectName, Field(max_length=63)] | None = None
    """Kueue LocalQueue that admits the Jobs."""
    gather_seconds: int = Field(300, ge=5, le=86_400)
    """How long a target of several nodes holds some of them while it waits for the rest. Then it gives them back."""


class Spec(Model):
    accelerators: Keyed[Accelerator] = Field(min_length=1, max_length=32)
    """The kinds of hardware, and the running servers, to compare."""
    models: Keyed[ModelSpec] = Field(min_length=1, max_length=64)
    """The models to serve."""
    workload: Workload = Field(default_factory=Workload)
    """The load that every target is measured under."""
    slo: Slo | None = None
    """The service level that gives each cell `slo_met` and goodput."""
    search: Search | None = None
    """Finds the highest load that meets the SLO. It replaces the default list of loads."""
    quality: Quality = Field(default_factory=Quality)
    """Checks of the answers."""
    power: Power = Field(default_factory=Power)
    """How power is measured."""
    results: Results | None = None
    """Where results go. Required on a cluster."""
    cache: Cache | None = None
    """Where weights are kept on a cluster. Without it each pod downloads them while it holds its node."""
    hub_token_secret_ref: KeyRef | None = None
    """Hugging Face token, for gated models. A local run takes it from `HF_TOKEN`."""
    scheduling: Scheduling = Field(default_factory=Scheduling)
    """How the Jobs are queued."""
    suspend: bool = False
    """Deletes the run's unfinished Jobs until it is false again. Finished cells are kept."""
    retry: int = Field(0, ge=0, le=1_000_000)
    """Raise it to start failed targets again."""
    fresh: Annotated[str, Field(min_length=1, max_length=63)] | None = None
    """Any text, such as a date. Changing it measures every target anew, beside the old results."""
    ttl_seconds_after_finished: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    """Deletes the run and its Jobs this long after it finishes. Results stay."""


class Metadata(Model):
    model_config = ConfigDict(extra="ignore")

    name: Annotated[ObjectName, Field(max_length=63)]
    """Name of the run."""
    namespace: Name | None = None
    """Namespace of the run and its Jobs."""


class BenchmarkRun(Model):
    """Measures the speed and energy of each model on each accelerator, over a matrix of loads."""

    api_version: Literal["wattbench.dev/v1alpha1"]
    kind: Literal["BenchmarkRun"]
    metadata: Metadata
    spec: Spec
    """What to measure."""
