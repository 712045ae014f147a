"""`spec.accelerators`: where models are served, and by what."""

from contextlib import suppress
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from wattbench.api.access import Body, Header, Omitted, Tls
from wattbench.api.model import Distinct, Keyed, Model, Name, ObjectName, Quantity, Text, Word, either
from wattbench.api.sources import EnvSource, KeyRef

PROMETHEUS_TOKEN_ENV = "WATTBENCH_PROMETHEUS_TOKEN"

Vendor = Literal["NVIDIA", "Qualcomm", "AMD", "Gaudi", "CPU"]
EngineName = Literal["vLLM", "SGLang", "LlamaCpp", "Transformers", "Custom"]  # each is a module in `engines`
USUAL_ENGINE: EngineName = "vLLM"
GGUF_ENGINE: EngineName = "LlamaCpp"
Arguments = Annotated[list[Text], Field(max_length=128)]
NodeSelector = Annotated[dict[str, Annotated[str, Field(max_length=63)]], Field(max_length=32)]


class EnvVar(Model):
    conflicts = [either("value", "value_from")]

    name: str = Field(max_length=253, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """Name of the variable."""
    value: Text | None = None
    """Its value, taken literally: `$(NAME)` is not expanded."""
    value_from: EnvSource | None = None
    """Takes the value from a Secret. It is masked in logs and left out of results."""


Env = Annotated[Keyed[EnvVar], Field(max_length=64)]


class Server(Model):
    conflicts = [
        (
            "self.engine == 'Custom' && !has(self.command)",
            lambda server: server.engine == "Custom" and server.command is None,
            "a Custom engine needs a command, such as [my-server, --port, '{port}']",
        )
    ]

    engine: EngineName = USUAL_ENGINE
    """What serves the model: vLLM, SGLang, llama.cpp, `transformers serve`, or any OpenAI-style server started by
    `command`."""
    command: Annotated[Arguments, Field(min_length=1)] | None = None
    """Replaces the engine's program, such as `vllm serve`. For Custom it is the whole command, with `{port}`,
    `{model}` and `{devices}` filled in; the server must listen on 127.0.0.1 at that port. On several nodes it
    must listen on `{host}`, and ask for the API key `{key}`."""
    args: Arguments = []
    """Arguments for every model on this accelerator. The model's follow them, then the variant's."""
    env: Env = []
    """Environment of the server. The model's and the variant's override it by name."""
    startup_timeout_seconds: int = Field(1800, ge=1, le=86_400)
    """How long the server may take to answer after it is launched."""


def _has_valid_port(url: str) -> str:
    with suppress(ValueError):  # its text quotes the port, which may be a misplaced password
        if (urlsplit(url).hostname or "").encode("idna") and urlsplit(url).port != 0:
            return url
    raise ValueError("needs a host and a port from 1 to 65535, as in http://127.0.0.1:8000")


Url = Annotated[
    str, Field(max_length=1024, pattern=r"^https?://[^\s/?#@]+(/[^\s?#]*)?$"), AfterValidator(_has_valid_port)
]


EndpointUrl = Annotated[
    str,
    Field(max_length=1024, pattern=r"^https?://[^\s/?#@]+(/[^\s?#]*)?([?][!$-~]*)?$"),
    AfterValidator(_has_valid_port),
]


def _one_query(urls: list[str]) -> list[str]:
    if len({urlsplit(url).query for url in urls}) > 1:
        raise ValueError("replicas of one server take one query; make theirs the same")
    return urls


class Component(Model):
    name: Name
    """Names these devices in results, such as generator or retriever."""
    ids: Annotated[list[Word], Field(min_length=1, max_length=64)]
    """The devices, by UUID or index, as `wattbench doctor` lists them."""


class PowerQuery(Model):
    prometheus: Url
    """Base URL of Prometheus, or of a server with its query API, such as Thanos."""
    query: Annotated[Text, Field(min_length=1)]
    """PromQL for the devices that serve the endpoint, best a metric with labels and no function. Its series are added
    up, each GPU once."""
    unit: Literal["Watts", "Joules", "Millijoules", "Microjoules"]
    """Of the query's values: Watts for a gauge of power, and the others for a counter of energy."""
    interval_seconds: Annotated[float, Field(ge=0.1, le=3600)] | None = None
    """Time between fresh readings, which sets the length of each cell. Default: as seen in the last ten minutes."""
    token_secret_ref: KeyRef | None = None
    """Bearer token for Prometheus. A local run takes it from `WATTBENCH_PROMETHEUS_TOKEN`."""


class Endpoint(Model):
    conflicts = [
        either("url", "urls"),
        (
            "has(self.meter) && has(self.power)",
            lambda endpoint: endpoint.meter and endpoint.power,
            "meter reads devices on this host, and power asks Prometheus; keep one",
        ),
    ]

    url: EndpointUrl | None = None
    """Base URL of an OpenAI-style server or gateway, with any path and query, but no password. `/v1` may be left
    out."""
    urls: Annotated[Distinct[EndpointUrl], Field(min_length=1, max_length=64), AfterValidator(_one_query)] | None = None
    """Several replicas of one server, in place of `url`. Requests go to the least busy."""
    replicas: Annotated[int, Field(ge=1, le=65_536)] | None = None
    """Replicas behind the endpoint, as you declare them. Default: one per URL."""
    devices: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    """Devices behind the endpoint in all, as you declare them. Default: those metered, else unknown."""
    meter: Annotated[Keyed[Component], Field(min_length=1, max_length=16)] | None = None
    """Devices of the accelerator's `vendor` on this host that serve the endpoint. They are metered and checked."""
    power: PowerQuery | None = None
    """Takes the energy of devices elsewhere from Prometheus. Cells are lengthened to what its readings can resolve."""
    api_key_secret_ref: KeyRef | None = None
    """Bearer token, sent to these origins alone. A local run takes it from `WATTBENCH_API_KEY`."""
    headers: Annotated[Keyed[Header], Field(min_length=1, max_length=32)] | None = None
    """Headers for every request to these origins."""
    tls: Tls | None = None
    """A private authority to trust, and a client certificate to show."""
    body: Body | None = None
    """Fields to add to every request's JSON, such as `reasoning_effort: low`. They replace wattbench's own."""
    omit: Omitted | None = None
    """Fields to leave out of every request's JSON, such as `temperature`."""

    @property
    def addresses(self) -> list[str]:
        return [self.url] if self.url else self.urls or []

    @property
    def secrets(self) -> dict[str, KeyRef]:
        """Those of its headers, certificates and Prometheus, by the variable that the runner reads each from."""
        found = {each.variable: each.value_from.secret_key_ref for each in self.headers or () if each.value_from}
        if self.power and self.power.token_secret_ref:
            found[PROMETHEUS_TOKEN_ENV] = self.power.token_secret_ref
        pems = self.tls.parts if self.tls else {}
        return found | {variable: pem.secret_key_ref for variable, pem in pems.items() if pem.secret_key_ref}


class Resources(Model):
    cpu: Quantity | None = None
    """CPU request and limit. Default: 4 per device."""
    memory: Quantity | None = None
    """Memory request and limit. Default: 32Gi per device."""
    shared_memory: Quantity | None = None
    """Size of /dev/shm, which counts towards the memory limit. Default: 2Gi per device."""


class Toleration(Model):
    key: Word | None = None
    """Key of the taint; none matches every key."""
    operator: Literal["Equal", "Exists"] | None = None
    """Whether the value must be equal (the default) or may be anything."""
    value: Annotated[str, Field(max_length=63)] | None = None
    """Value of the taint."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """Effect of the taint; none matches every effect."""
    toleration_seconds: Annotated[int, Field(ge=0)] | None = None
    """How long the pod stays after a NoExecute taint appears."""


Tolerations = Annotated[list[Toleration], Field(max_length=32)]


class Prepare(Model):
    resources: Resources = Field(default_factory=Resources)
    """CPU and memory of the prepare pod. Default: 1 CPU and 2Gi to download, 16 and 256Gi to compile."""
    node_selector: NodeSelector = {}
    """Labels that its node must have."""
    tolerations: Tolerations = []
    """Taints that it tolerates."""
    pod_template: dict[str, Any] = {}
    """Strategic merge patch over the prepare pod's template. The main container is named `benchmark`."""


class Qualcomm(Model):
    command_line: Literal["Legacy", "JSON"] | None = None
    """How vLLM is told its devices: Legacy flags up to SDK 1.21, JSON from 1.22. Default: by the SDK's version."""
    prefill_tokens: int = Field(128, ge=1, le=65_536)
    """Prompt tokens processed in one step. It is compiled into the model."""
    cores: int = Field(16, ge=1, le=16)
    """Cores used on each SoC: at most the `Nsp Total` that `qaic-util -q` shows."""
    compiler_options: dict[str, Any] = {}
    """Further keyword arguments of QEfficient's `compile`, such as `mos: 1`."""
    compile_timeout_seconds: int = Field(43_200, ge=1, le=604_800)
    """How long exporting and compiling one model may take."""
    python: Annotated[Text, Field(min_length=1)] | None = None
    """The Python that has QEfficient. Default: the one in Qualcomm's images, else `python3`."""


class Accelerator(Model):
    conflicts = [
        (
            "!has(self.vendor) && !has(self.endpoint)",
            lambda a: not (a.vendor or a.endpoint),
            "give a vendor to launch on, such as `vendor: NVIDIA`, or an endpoint",
        ),
        (
            "has(self.endpoint) && has(self.image)",
            lambda a: a.endpoint and (a.image or a.server != Server()),
            "an endpoint is already running, so it takes no image or server; remove them",
        ),
        (
            "has(self.endpoint) && has(self.endpoint.meter) && !has(self.vendor)",
            lambda a: a.endpoint and a.endpoint.meter and not a.vendor,
            "endpoint.meter needs the devices' vendor, such as `vendor: NVIDIA`",
        ),
        (
            "self.exclusivity == 'Accelerators' && !has(self.devicesPerNode)",
            lambda a: a.exclusivity == "Accelerators" and not a.devices_per_node,
            "exclusivity Accelerators needs devicesPerNode, the number of devices on each node",
        ),
        (
            "has(self.resourceClaimTemplateName)"
            " && (has(self.resourceName) || has(self.endpoint) || self.exclusivity == 'Accelerators')",
            lambda a: (
                a.resource_claim_template_name and (a.resource_name or a.endpoint or a.exclusivity == "Accelerators")
            ),
            "resourceClaimTemplateName decides the pod's devices; "
            "remove any resourceName, endpoint or exclusivity Accelerators",
        ),
    ]

    name: Name
    """Names this accelerator type in variants, targets and results."""
    vendor: Vendor | None = None
    """Whose devices the server runs on. Required unless `endpoint` is set."""
    image: Annotated[str, Field(max_length=512, pattern=r"^\S+$")] | None = None
    """The server's image, run unmodified. Required to launch on a cluster, where each pod looks its tag up anew. A
    local run ignores it."""
    resource_name: Word | None = None
    """Extended resource that stands for one device. Default: the vendor's usual one, such as nvidia.com/gpu."""
    resource_claim_template_name: ObjectName | None = None
    """ResourceClaimTemplate in the run's namespace that gives the pod its devices by DRA, in place of `resourceName`.
    It must give as many as each variant uses."""
    exclusivity: Literal["Node", "Accelerators", "None"] = "Node"
    """What the pod keeps to itself: the whole node, all of the node's accelerators, or only its own devices."""
    devices_per_node: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Devices on each node. Exclusivity Accelerators requests them all."""
    node_selector: NodeSelector = {}
    """Labels that a node must have."""
    tolerations: Tolerations = []
    """Taints that the pod tolerates."""
    resources: Resources = Field(default_factory=Resources)
    """CPU and memory of the benchmark pod."""
    pod_template: dict[str, Any] = {}
    """Strategic merge patch over the benchmark pod's template. The main container is named `benchmark`."""
    server: Server = Field(default_factory=Server)
    """How the server is launched."""
    prepare: Prepare = Field(default_factory=Prepare)
    """The Job that fills the cache before the benchmark, without holding an accelerator."""
    qualcomm: Qualcomm = Field(default_factory=Qualcomm)
    """How models are compiled for Cloud AI 100, and served on it."""
    device_group_id: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    """Group id that owns the device files on the node, for an image that does not run as root."""
    endpoint: Endpoint | None = None
    """A server that is already running. Nothing is launched, and no node or device is held."""
