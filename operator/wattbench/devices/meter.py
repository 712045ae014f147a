"""What every vendor provides. A reading that is not available is None, never zero."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal

Scope = Literal["GPU", "SoC", "board", "module", "socket", "query"]
Throttle = Literal["PowerCap", "Thermal", "Hardware"]


@dataclass(frozen=True)
class Device:
    """One unit of the vendor's Kubernetes resource, or a CPU socket."""

    id: str  # stable identity, such as a UUID
    handle: str  # what the server's environment or command line calls it
    model: str
    power_limit_w: float | None = None
    memory_bytes: int | None = None
    memory_bandwidth_bytes_per_s: float | None = None
    sensor: str | None = None  # the board or whole GPU that meters it, if it has no meter of its own


@dataclass(frozen=True, slots=True)
class Sample:
    """One reading of one sensor, at `time_s` on `time.monotonic`."""

    time_s: float
    device: str  # a Device.id, or the id of a board that holds several
    scope: Scope
    power_w: float | None = None
    energy_counter_j: float | None = None
    utilization: float | None = None  # 0 to 1
    memory_used_bytes: int | None = None
    temperature_c: float | None = None
    throttling: tuple[Throttle, ...] | None = None


@dataclass(frozen=True)
class Process:
    pid: int
    name: str | None = None
    memory_bytes: int | None = None


@dataclass(frozen=True)
class Use:
    """What a vendor tells of who is on a device, beyond its samples."""

    device: str  # as in its samples
    processes: tuple[Process, ...] = ()  # those that compute, without a desktop's
    unlisted_bytes: int | None = None  # memory in use that no process seen from here accounts for
    drives_display: bool = False
    cores_taken: int = 0


@dataclass(frozen=True)
class Inventory:
    """The devices that one target uses."""

    devices: list[Device]
    scope: Scope | None  # the samples whose sum is the target's power; None if there is no meter
    no_meter: str | None = None  # why not, and what to do
    driver_version: str | None = None
    sdk_version: str | None = None
    firmware_version: str | None = None
    flags: dict[str, str] = field(default_factory=dict)  # true of every cell: the evidence and a remedy
    selectors: tuple[str, ...] = ()  # the environment variables that take a list of handles
    spare: bool = True  # a server left to itself might use other devices than these
    power_span_s: float = 0  # a power reading is the mean over this long, up to its time
    counter_period_s: float | None = None  # of an energy counter that only some samples carry, as reading it harms it

    @property
    def versions(self) -> dict[str, str]:
        found = {"driver": self.driver_version, "SDK": self.sdk_version, "firmware": self.firmware_version}
        return {name: version for name, version in found.items() if version}

    def env_for(self, devices: list[Device]) -> dict[str, str]:
        """Confines a server, such as one replica, to some of these devices."""
        if not self.spare and len(devices) == len(self.devices):
            return {}  # older vLLM releases reject UUIDs, so set nothing when there is nothing to hide
        return dict.fromkeys(self.selectors, ",".join(device.handle for device in devices))

    @property
    def sensors(self) -> list[str]:
        """The `Sample.device` of each reading that counts towards the target's power, once each."""
        return list(dict.fromkeys(device.sensor or device.id for device in self.devices))


class Meter(ABC):
    """The Meter seam. A vendor that tells nothing of who uses its devices needs only `read`."""

    inventory: Inventory
    period_s: float  # until the next reading, which `read` may change

    @abstractmethod
    def read(self) -> list[Sample]:
        """Reads each physical sensor once. It may block, and does not raise."""

    def processes(self) -> set[int] | None:
        """The pids that use these devices, or None if the vendor does not tell. In a pod they are the host's."""
        return None

    def uses(self) -> list[Use]:
        """It may leave out a device of which it has nothing to add, and does not raise."""
        return []

    def close(self) -> None:
        return
