"""The kinds of deployment."""

from collections.abc import Callable

from wattbench.plan import Target
from wattbench.runner.serve import endpoint, launched, spread
from wattbench.runner.serve.deployment import Deployment
from wattbench.runner.site import Site

# The first kind whose test a target passes serves it, so a special case goes above the usual one.
KINDS: dict[Callable[[Target, Site], Deployment], Callable[[Target], object]] = {
    endpoint.Endpoint: lambda target: target.accelerator.endpoint,
    spread.Spread: lambda target: target.variant.nodes > 1,
    launched.Launched: lambda target: target.launches,
}


def deployment_of(target: Target, site: Site) -> Deployment:
    return next(kind for kind, suits in KINDS.items() if suits(target))(target, site)
