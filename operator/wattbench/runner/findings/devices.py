"""Did our devices do the work, all of them, for us alone, and at their full speed?"""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from wattbench.devices.meter import Device, Sample
from wattbench.devices.occupancy import OCCUPIED_BYTES, OCCUPIED_UTILIZATION
from wattbench.engines.product import Advice, Product
from wattbench.runner.findings.finding import Effect, Finding
from wattbench.runner.observe.hardware import Hardware
from wattbench.runner.observe.observation import Observation

WORKING = 0.01  # utilisation
SURE_AFTER_S = 3  # utilisation is averaged over up to a second, and may be read only twice in one
MODEL_BYTES = 2**24
SLOWED_SHARE = 0.05  # of one device's readings; NVML also reports a slowdown while a healthy GPU changes its clocks
SLOW_FACTOR = 5
STEP_OVERHEAD_S = 0.04  # what launching a small model's kernels can cost for each token


def idle_evidence(seen: Observation, hardware: Hardware) -> str | None:
    """Why the devices seem to have had no part in this load."""
    utilization, memory = _peaks(seen.samples, "utilization"), _peaks(seen.samples, "memory_used_bytes")
    before = _peaks(hardware.before_launch, "memory_used_bytes")
    grown = sum(peak - before.get(device, 0) for device, peak in memory.items())
    held = f"{sum(memory.values()) / 2**20:,.0f} MiB" if memory else "an unknown amount"
    # Memory that a desktop has freed can hide ours, and its drawing can pass for a little work.
    busy = max(utilization.values(), default=0) > OCCUPIED_UTILIZATION
    if memory and grown < MODEL_BYTES and (not busy or max(memory.values()) < OCCUPIED_BYTES):
        return f"the devices hold no model: {held} of their memory is in use, no more than without the server"
    if utilization and max(utilization.values()) < WORKING:
        return f"the devices did no work in {seen.window.duration_s:.1f} s of load, with {held} of memory in use"
    return None


def of_devices(seen: Observation, hardware: Hardware, replicas: int) -> Iterator[Finding]:
    yield from (Finding(flag, text) for flag, text in hardware.inventory.flags.items())
    if seen.energy.unreliable:
        yield Finding("PowerUnreliable", f"no energy figure: {seen.energy.unreliable}")
    if seen.energy.fallback:
        yield Finding("PowerSampled", f"energy is from power samples; {seen.energy.fallback}")
    if seen.energy.method == "Integral" and (stuck := _frozen(seen, hardware)):
        yield Finding(
            "PowerFrozen",
            f"{stuck.device} read {stuck.power_w:g} W before the launch and all through the load; "
            "check the sensor with `wattbench doctor` under a load",
            Effect.INVALIDATES,
        )
    readings = Counter(s.device for s in seen.samples if s.throttling is not None)
    slowed = [s for s in seen.samples if set(s.throttling or ()) - {"PowerCap"}]
    times = Counter(s.device for s in slowed)
    if device := next((device for device in times if times[device] >= SLOWED_SHARE * readings[device]), None):
        slowed = [s for s in slowed if s.device == device]
        reasons = " and ".join(sorted({reason for s in slowed for reason in s.throttling or ()} - {"PowerCap"}))
        heat = f" at up to {max(s.temperature_c or 0 for s in slowed):.0f} C" if slowed[0].temperature_c else ""
        yield Finding(
            "Throttled",
            f"{device} was slowed ({reasons}){heat} in {len(slowed)} of {readings[device]} readings; "
            "check the node's cooling and power supply",
            Effect.DISTURBS,
        )
    yield from of_neighbours(seen.strangers, hardware)
    all_replicas_called = replicas == 1 or len({call.replica for call in seen.window.calls}) >= replicas
    if all_replicas_called and (unused := _unused(seen, hardware)):
        yield Finding(
            "UnusedDevice",
            f"{', '.join(unused)} did nothing while the other devices worked, yet counts towards power; "
            "split the model over all of them, run replicas, or ask for fewer",
        )


def of_neighbours(strangers: set[int] | None, hardware: Hardware) -> Iterator[Finding]:
    pids = ", ".join(map(str, sorted(strangers or ())[:5]))
    if evidence := f"process {pids} also used the devices" if pids else hardware.unlisted_neighbour():
        remedy = "stop the other process, or ask for whole devices and `exclusivity: Node`"
        yield Finding("ForeignDeviceUse", f"{evidence}; {remedy}", Effect.DISTURBS)


def of_speed(
    seen: Observation, devices: list[Device], weight_bytes: int | None, advice: Advice = Product.advice
) -> Iterator[Finding]:
    """A token needs the weights read from memory once, and that is most of its cost under a light load."""
    bandwidth = sum(device.memory_bandwidth_bytes_per_s or 0 for device in devices)
    paces = [call.tpot_s for call in seen.window.calls if call.ok and call.tpot_s]
    if weight_bytes and bandwidth and paces:
        floor_s = weight_bytes / bandwidth
        if min(paces) > SLOW_FACTOR * floor_s + STEP_OVERHEAD_S:
            yield Finding(
                "ImplausiblySlow",
                f"a token took at least {min(paces) * 1e3:.0f} ms, but {bandwidth / 1e9:,.0f} GB/s reads the "
                f"{weight_bytes / 1e9:.1f} GB of weights in {floor_s * 1e3:.1f} ms; {advice.offload}, "
                "and that the engine has kernels for this device and precision",
            )


def _frozen(seen: Observation, hardware: Hardware) -> Sample | None:
    """Whole watts may stay level under a steady load, but not at those of an empty device."""
    for empty in hardware.before_launch:
        watts = {s.power_w for s in seen.samples if (s.device, s.scope) == (empty.device, empty.scope)} - {None}
        if empty.scope == hardware.inventory.scope and watts == {empty.power_w}:
            return empty
    return None


def _unused(seen: Observation, hardware: Hardware) -> list[str]:
    if utilization := _peaks(seen.samples, "utilization"):
        sure = seen.window.duration_s >= 1 and max(utilization.values()) >= WORKING
        return [device for device, peak in utilization.items() if sure and peak < WORKING]
    memory, before = _peaks(seen.samples, "memory_used_bytes"), _peaks(hardware.before_launch, "memory_used_bytes")
    return [device for device, peak in memory.items() if device in before and peak - before[device] < MODEL_BYTES]


def _peaks(samples: list[Sample], reading: Literal["utilization", "memory_used_bytes"]) -> dict[str, float]:
    peaks: dict[str, float] = {}
    for sample in samples:
        if (value := getattr(sample, reading)) is not None:
            peaks[sample.device] = max(value, peaks.get(sample.device, value))
    return peaks
