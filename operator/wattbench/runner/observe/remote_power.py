"""The devices of a deployed service, which are metered through Prometheus."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from wattbench.api.accelerators import PROMETHEUS_TOKEN_ENV, PowerQuery
from wattbench.api.errors import TargetError
from wattbench.devices.energy import Energy
from wattbench.devices.meter import Inventory, Sample
from wattbench.devices.prometheus import PrometheusMeter
from wattbench.devices.promql import Prometheus, PrometheusError, QueryError
from wattbench.http.route import Access
from wattbench.plan import Target
from wattbench.runner import secrets
from wattbench.runner.observe.hardware import Hardware
from wattbench.runner.serve import servers


class RemoteHardware(Hardware):
    def __init__(self, meter: PrometheusMeter) -> None:
        timing, self._remote = meter.timing, meter
        super().__init__(meter.inventory, least_window_s=timing.window_s, least_idle_s=timing.idle_s)

    def measure(self, start: float, end: float, *, is_idle: bool = False) -> tuple[list[Sample], Energy]:
        return self._remote.measure(start, end, is_idle=is_idle)


@contextmanager
def open_remote(target: Target, source: PowerQuery) -> Iterator[Hardware]:
    """The endpoint's own key, headers and certificate are not for Prometheus."""
    has_token = source.token_secret_ref or os.environ.get(PROMETHEUS_TOKEN_ENV)
    access = Access(secrets.key_in(PROMETHEUS_TOKEN_ENV) if has_token else None)
    with servers.client(access, [source.prometheus]) as http:
        hardware: Hardware
        try:
            hardware = RemoteHardware(
                PrometheusMeter(source, Prometheus(source.prometheus, http), target.declared_devices)
            )
        except PrometheusError as error:
            is_mistake = isinstance(error, QueryError)
            if target.power_required or is_mistake:
                raise TargetError("PowerMeterMissing", f"endpoint.power: {error}", permanent=is_mistake) from None
            flags = {"PowerUnreliable": f"no energy figure: {error}"}
            hardware = Hardware(Inventory([], None, str(error), flags=flags))
        yield hardware
