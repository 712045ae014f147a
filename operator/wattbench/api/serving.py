"""The part of a target that decides how its server is started."""

from typing import Self

from wattbench.api.accelerators import Accelerator, Component, EnvVar, PowerQuery
from wattbench.api.access import Pem
from wattbench.api.model import Model
from wattbench.api.sources import KeyRef
from wattbench.api.spec import ModelSpec, Variant


class Serving(Model):
    accelerator: Accelerator
    model: ModelSpec  # without its variants, so that editing one variant leaves the other targets unchanged
    variant: Variant

    @property
    def name(self) -> str:
        return f"{self.model.name}.{self.variant.name}"

    @property
    def launches(self) -> bool:
        """Whether wattbench starts the server, and so needs its image, its weights and a node to run it on."""
        return self.accelerator.endpoint is None

    @property
    def on_own_cpus(self) -> bool:
        return self.launches and self.accelerator.vendor == "CPU"

    @property
    def devices(self) -> int:
        """Accelerators that the target holds, over all replicas: none on a CPU, and none behind an endpoint."""
        return self.variant.devices * self.replicas if self.launches and not self.on_own_cpus else 0

    @property
    def replicas(self) -> int:
        endpoint = self.accelerator.endpoint
        return endpoint.replicas or len(endpoint.addresses) if endpoint else self.variant.replicas * self.variant.nodes

    @property
    def per_node(self) -> Self:
        """The part that one node serves. Otherwise `devices` and `replicas` count all nodes."""
        return self.model_copy(update={"variant": self.variant.model_copy(update={"nodes": 1})})

    @property
    def components(self) -> list[Component]:
        """The devices to meter, where the manifest names them."""
        return (self.accelerator.endpoint and self.accelerator.endpoint.meter) or []

    @property
    def power_query(self) -> PowerQuery | None:
        return self.accelerator.endpoint.power if self.accelerator.endpoint else None

    @property
    def declared_devices(self) -> int | None:
        return self.accelerator.endpoint.devices if self.accelerator.endpoint else None

    @property
    def api_key_ref(self) -> KeyRef | None:
        return self.accelerator.endpoint.api_key_secret_ref if self.accelerator.endpoint else None

    @property
    def access_secrets(self) -> dict[str, KeyRef]:
        """Those of headers and certificates, by the variable that the runner reads each from."""
        return self.accelerator.endpoint.secrets if self.accelerator.endpoint else {}

    @property
    def certificates(self) -> list[Pem]:
        tls = self.accelerator.endpoint.tls if self.accelerator.endpoint else None
        return list(tls.parts.values()) if tls else []

    @property
    def args(self) -> list[str]:
        return [*self.accelerator.server.args, *self.model.args, *self.variant.args]

    @property
    def env(self) -> list[EnvVar]:
        return list({v.name: v for v in (*self.accelerator.server.env, *self.model.env, *self.variant.env)}.values())

    @property
    def literal_env(self) -> dict[str, str]:
        return {variable.name: variable.value for variable in self.env if variable.value is not None}
