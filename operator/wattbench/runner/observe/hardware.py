"""A target's devices for the length of an attempt: their meter, its samples, and who else is using them."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from wattbench.api.errors import TargetError
from wattbench.devices import energy, occupancy
from wattbench.devices.meter import Inventory, Meter, Sample
from wattbench.devices.sampler import Sampler
from wattbench.devices.vendors import open_meter
from wattbench.plan import Target
from wattbench.runner.team.calls import Team

RELEASE_S = 5  # the previous target's memory and utilisation take a moment to go
RELEASE_AFTER_DEATH_S = 30  # and those of a server that crashed take longer


@dataclass
class Hardware:
    inventory: Inventory
    components: dict[str, str] = field(default_factory=dict)  # by device
    before_launch: list[Sample] = field(default_factory=list)
    least_window_s: float = 0  # that the meter can resolve
    least_idle_s: float = 0
    team: Team | None = None  # the pods that meter its other nodes
    _meter: Meter | None = None
    _sampler: Sampler | None = None
    _launched: bool = False
    _server_pids: set[int] | None = None

    def mark(self) -> None:
        if self._sampler:
            self._sampler.mark()

    def window(self, start: float, end: float) -> list[Sample]:
        return self._sampler.window(start, end) if self._sampler else []

    def measure(self, start: float, end: float, *, is_idle: bool = False) -> tuple[list[Sample], energy.Energy]:
        samples = self.window(start, end)
        return samples, energy.measure(samples, self.inventory, start, end)

    def look_before_launch(self) -> None:
        """Waits a little for the devices to be free, and fails if they stay in use."""
        patience_s = RELEASE_AFTER_DEATH_S if self._launched else RELEASE_S
        deadline = time.monotonic() + patience_s
        while True:
            occupants = self._occupants()
            unread = self.inventory.scope and not self.before_launch  # a vendor's tool can take seconds
            if not (occupants or unread) or time.monotonic() > deadline:
                break
            time.sleep(0.25)
        if occupants:
            raise _occupied(occupants, patience_s if self._launched else None)
        self._launched, self._server_pids = True, None

    def _occupants(self) -> list[str]:
        if self._meter is None:
            return []
        now = time.monotonic()
        self.before_launch = list({(each.device, each.scope): each for each in self.window(now, now)}.values())
        return occupancy.occupants(self.before_launch, self._meter.uses())

    def unlisted_neighbour(self) -> str | None:
        return occupancy.unlisted_neighbour(self._meter.uses()) if self._meter else None

    def strangers(self, server_pids: set[int]) -> set[int] | None:
        """The processes on the devices that are not the server's.

        Usually the server's pids are known. In two cases they are not: a pod is shown the host's pids, which differ
        from its own, and an endpoint's components have processes that no URL leads to. Then the processes that are
        on the devices at the first look are taken for the server's.
        """
        if self._meter is None or (pids := self._meter.processes()) is None:
            return None
        if pids & server_pids and len(set(self.components.values())) < 2:
            return pids - server_pids
        if self._server_pids is None:
            self._server_pids = pids
        return pids - self._server_pids


def _occupied(occupants: list[str], since_death_s: float | None) -> TargetError:
    """Not permanent: the occupant may leave, and another pod may be given other devices."""
    evidence = occupants[0] + (f"; {len(occupants) - 1} more of the devices are in use" if occupants[1:] else "")
    remedy = "Stop that work, or give the target other devices, by a *_VISIBLE_DEVICES variable or another node"
    if since_death_s is not None:
        remedy = f"Our own server ended {since_death_s:g} s ago, so this may be what is left of it; stop that process"
    return TargetError("AcceleratorOccupied", f"{evidence}. {remedy}", permanent=False)


@contextmanager
def open_hardware(target: Target, *, is_metered: bool) -> Iterator[Hardware]:
    """Fails if a device is missing, or a meter that the target requires."""
    accelerator, named = target.accelerator, target.components
    if accelerator.vendor is None or not is_metered:
        hardware = Hardware(Inventory([], None, "the endpoint has no `meter` or `power` that names its devices"))
        _require_meter(target, hardware.inventory)
        yield hardware
        return
    components: dict[str, str] = {}
    for component in named:
        with closing(open_meter(accelerator.vendor, len(component.ids), ids=component.ids)) as part:
            names = [name for device in part.inventory.devices for name in (device.id, device.sensor) if name]
            components |= dict.fromkeys(names, component.name)
    ids = list(dict.fromkeys(name for component in named for name in component.ids))
    with closing(open_meter(accelerator.vendor, len(ids) or target.devices, ids=ids, accelerator=accelerator)) as meter:
        _require_meter(target, meter.inventory)
        with Sampler(meter) as sampler:
            yield Hardware(meter.inventory, components, _meter=meter, _sampler=sampler)


def _require_meter(target: Target, inventory: Inventory) -> None:
    if target.power_required and inventory.scope is None:
        remedy = "Set `power.policy: Optional` to measure without power"
        raise TargetError("PowerMeterMissing", f"{(inventory.no_meter or '').rstrip('.')}. {remedy}")
