"""The devices of several nodes as one set. Each pod samples its own, and the times are moved to the leader's clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from wattbench.api.errors import TargetError
from wattbench.devices.cpu import cpu_model
from wattbench.devices.meter import Inventory, Sample
from wattbench.plan import Target
from wattbench.runner.observe.hardware import Hardware, open_hardware
from wattbench.runner.team.calls import Team


@dataclass(frozen=True)
class Equipment:
    """What one node has."""

    inventory: Inventory
    cpu_model: str

    def kind(self, target: Target) -> str:
        """What must be the same on all nodes, for their sum to describe one type of accelerator."""
        inventory = self.inventory
        models = [self.cpu_model] if target.on_own_cpus else sorted({device.model for device in inventory.devices})
        meter = f"power metered by {inventory.scope}" if inventory.scope else "no power meter"
        meter += f" as a mean over {inventory.power_span_s:g} s" * bool(inventory.power_span_s)
        meter += " and counted" * bool(inventory.counter_period_s)
        return f"{len(inventory.devices)} devices ({', '.join(models)}) with {meter}"


@dataclass(kw_only=True)
class _SpreadHardware(Hardware):
    own: Hardware
    team: Team = field()  # required here

    def mark(self) -> None:
        self.own.mark()
        self.team.tell("mark")

    def window(self, start: float, end: float) -> list[Sample]:
        answers = [(self.own.window(start, end), 0.0), *self.team.ask_about(list[Sample], "window", start, end)]
        samples = [
            replace(sample, time_s=sample.time_s - lead_s, device=f"{node}/{sample.device}")
            for node, (found, lead_s) in zip(self.team.nodes, answers, strict=True)
            for sample in found
        ]
        return sorted(samples, key=lambda sample: sample.time_s)

    def look_before_launch(self) -> None:
        self.team.tell("look_before_launch")
        self.own.look_before_launch()
        self.before_launch = [
            replace(sample, device=f"{node}/{sample.device}")
            for node, found in zip(
                self.team.nodes, [self.own.before_launch, *self.team.answers(list[Sample])], strict=True
            )
            for sample in found
        ]

    # The other pods look for their own neighbours.
    def unlisted_neighbour(self) -> str | None:
        return self.own.unlisted_neighbour()

    def strangers(self, server_pids: set[int]) -> set[int] | None:
        return self.own.strangers(server_pids)


@contextmanager
def open_on_all(target: Target, team: Team | None, *, is_metered: bool) -> Iterator[Hardware]:
    """The target's devices, on however many nodes it has."""
    with open_hardware(target.per_node, is_metered=is_metered) as own:
        if team is None:
            yield own
            return
        equipment = [Equipment(own.inventory, cpu_model()), *team.ask(Equipment, "open")]
        found = dict(zip(team.nodes, equipment, strict=True))
        for node, each in found.items():
            if each.kind(target) != (ours := found[team.node].kind(target)):
                seen = f"{team.node} has {ours}, and {node} has {each.kind(target)}"
                raise TargetError("NodesDiffer", f"{seen}; choose nodes of one kind with nodeSelector")
        yield _SpreadHardware(_merged({node: each.inventory for node, each in found.items()}), own=own, team=team)


def _merged(by_node: dict[str, Inventory]) -> Inventory:
    """A device's id need only be unique on its node."""

    def versions(name: str) -> str | None:
        return ", ".join(sorted({getattr(each, name) for each in by_node.values()} - {None})) or None

    return replace(
        next(iter(by_node.values())),
        devices=[
            replace(device, id=f"{node}/{device.id}", sensor=device.sensor and f"{node}/{device.sensor}")
            for node, each in by_node.items()
            for device in each.devices
        ],
        flags={flag: f"on {node}: {text}" for node, each in by_node.items() for flag, text in each.flags.items()},
        driver_version=versions("driver_version"),
        sdk_version=versions("sdk_version"),
        firmware_version=versions("firmware_version"),
    )
