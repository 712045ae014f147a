"""Servers on several nodes. This pod launches its own, and has each of the others do the same."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import httpx
import psutil

from wattbench.api.errors import InputError, TargetError
from wattbench.devices.meter import Inventory
from wattbench.plan import Target
from wattbench.runner.prepare.model import Prepared
from wattbench.runner.serve import survey
from wattbench.runner.serve.launched import Launched
from wattbench.runner.serve.log import ServerLog
from wattbench.runner.serve.servers import ServerDiedError, Servers
from wattbench.runner.site import Site
from wattbench.runner.team.calls import Team
from wattbench.runner.team.link import NodeLost


@dataclass(frozen=True)
class Share:
    """What one pod has launched."""

    urls: list[str]
    engine_version: str | None


@dataclass
class _SpreadServers(Servers):
    team: Team = field(kw_only=True)

    def require_alive(self, *, doubt: bool = False) -> None:
        """Each pod looks at its own first, so that a lost pod is not taken for a server's death."""
        for link, death in zip(self.team.links, self.team.ask(str, "death", doubt), strict=True):
            if death:
                raise ServerDiedError(f"on {link.node}, {death}")
        super().require_alive(doubt=doubt)


class Spread(Launched):
    def __init__(self, target: Target, site: Site) -> None:
        if site.team is None:
            raise InputError(
                f"{target.name}: `nodes: {target.variant.nodes}` needs a cluster; apply the manifest there, or pick "
                "other targets with --target"
            )
        super().__init__(target.per_node, site, site.team.address, site.team.key)
        self.devices, self._team = target.devices, site.team

    @contextmanager
    def start(
        self, prepared: Prepared, inventory: Inventory, before_launch: Callable[[], ServerLog]
    ) -> Iterator[Servers]:
        team, log, began = self._team, before_launch(), time.monotonic()
        ours = replace(inventory, devices=inventory.devices[: len(inventory.devices) // len(team.nodes)])
        team.tell("launch", log.path.stem, prepared.shares_prefixes)
        try:
            with super().start(prepared, ours, lambda: log) as own:
                shares = [Share(own.urls, survey.identity_of(own, self.target).version), *team.answers(Share)]
                _require_one_version(team.nodes, shares)
                up = _SpreadServers(**vars(own), team=team)
                up.urls, up.startup_s = [url for share in shares for url in share.urls], time.monotonic() - began
                up.nodes = [node for node, share in zip(team.nodes, shares, strict=True) for _ in share.urls]
                _require_reach(up)
                yield up
        finally:
            with suppress(NodeLost):  # the fault at hand matters more
                team.tell("stop")

    def processes(self, up: Servers) -> Callable[[], list[psutil.Process]] | None:
        return super().processes(replace(up, urls=up.urls[: self.target.replicas]))


def _require_one_version(nodes: list[str], shares: list[Share]) -> None:
    for node, share in zip(nodes, shares, strict=True):
        if share.engine_version != shares[0].engine_version:
            seen = f"{nodes[0]} runs version {shares[0].engine_version} and {node} runs {share.engine_version}"
            raise TargetError("NodesDiffer", f"{seen} of the engine; name the image by its digest")


def _require_reach(up: Servers) -> None:
    for node, url in zip(up.nodes, up.urls, strict=True):
        try:
            up.http.get(url + up.health)
        except httpx.HTTPError as error:
            up.require_alive()
            message = f"the server on {node} is up, but {url} does not answer here ({type(error).__name__})"
            raise TargetError("NodeUnreachable", f"{message}; let the pods reach each other", permanent=False) from None
