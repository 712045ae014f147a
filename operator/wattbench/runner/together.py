"""One pod's part in a target with several nodes.

If any pod is lost, the attempt ends on all. The Job replaces that pod, they gather again, and a new attempt resumes.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from wattbench.api.errors import TargetError
from wattbench.plan import Target
from wattbench.results.store import Store
from wattbench.runner.commit.ledger import patiently
from wattbench.runner.member import Member
from wattbench.runner.progress import Reporter
from wattbench.runner.site import Site
from wattbench.runner.team import calls, gathering
from wattbench.runner.team.gathering import Seat
from wattbench.runner.team.link import NodeLost, alarmed

MOST_LOSSES = 10  # that one pod sits through, as a network that keeps failing would otherwise hold the nodes for ever


def take_part(target: Target, site: Site, reporter: Reporter, attempt: Callable[[Site], None]) -> None:
    seat, why = Seat.of(target.variant.nodes, site.node, site.results), ""
    patiently(lambda: Store(site.results), site, reporter)  # names a volume that cannot be written
    for _ in range(MOST_LOSSES):
        reporter.enter("Waiting", "Gathering", f"{why}Waiting for all {seat.size} pods to call the first.")
        try:
            return _follow(target, site, seat, reporter) if seat.index else _lead(site, seat, reporter, attempt)
        except NodeLost as loss:
            reporter.say(f"gathering again, as {loss}")
            why = f"Finished cells are kept, though {loss}. "
    message = f"the pods lost each other {MOST_LOSSES} times; check the network between the nodes"
    raise TargetError("NodeUnreachable", message, permanent=False)


def _lead(site: Site, seat: Seat, reporter: Reporter, attempt: Callable[[Site], None]) -> None:
    with gathering.lead(seat) as team, alarmed(team.links):
        reporter.enter("Checking")
        attempt(replace(site, team=team))
        team.dismiss()


def _follow(target: Target, site: Site, seat: Seat, reporter: Reporter) -> None:
    # The link closes first, so the leader hears that this pod is going before it sees the servers fail.
    with (
        gathering.join(seat) as (leader, key),
        Member(target, site, seat, key, reporter) as member,
        closing(leader),
        alarmed([leader]),
    ):
        reporter.enter("Checking")
        calls.answer(leader, member.calls)
