"""Finds the steady state of Poisson arrivals. Pure.

One block of arrivals is sent over and over. A server that holds the rate then repeats itself too: it has as many
requests in flight as it had one block earlier. The window is the first whole block of which that is true.
"""

from wattbench.traffic import poisson
from wattbench.traffic.backlog import Backlog

_TOLERATED_BACKLOG = 64  # requests that chance alone can pile up at a busy server
_STEADY_GROWTH, _NOISY_GROWTH = 0.005, 0.02  # of the backlog from block to block, as shares of a block's requests
_COMPARED = 10  # arrivals over which the backlog must repeat itself
_LEAST_LATENCIES, _USUAL_LATENCIES = 3, 6  # a block's length; a shorter one would keep the server too evenly loaded
_LEVELLING_OFF = 0.85  # a backlog that grows by less than this share of its last growth may yet settle
_MOST_BLOCKS = 8


def usual_arrivals(least_requests: float, in_flight: float) -> float:
    """How many are sent to a server that holds the rate: the ramps, the window, and those until it is answered."""
    size, ramps = poisson.block_size(least_requests), 1
    if _LEAST_LATENCIES * in_flight > size:
        size, ramps = poisson.block_size(_USUAL_LATENCIES * in_flight), 2
    return ramps * in_flight + size + _COMPARED + in_flight


class Periods:
    _ramp_end: int | None  # how many requests had been sent when the first of this block was answered

    def __init__(self, rate: float, least_requests: float, burstiness: float, seed: int, settles_s: float = 0) -> None:
        """No window begins before `settles_s`, by when conversations have lived through a pause."""
        self._settles_s, self._settled = settles_s, 0  # and the first request after that
        self.first: int | None = None  # the number of the window's first request, once the ramp is over
        self.is_steady = False
        self.overload: str | None = None
        self._burstiness, self._seed = burstiness, seed
        self._backlog = Backlog(_TOLERATED_BACKLOG / min(1, burstiness), rate)
        self._begin_block(least_requests)

    @property
    def begins_block(self) -> bool:
        """Whether the next request does."""
        return (len(self._backlog.sizes) - self._began) % self.size == 0

    def add(self, time_s: float) -> float:
        """Notes a request. Returns the gap to the next, in mean gaps."""
        gap = self._gaps[(len(self._backlog.sizes) - self._began) % len(self._gaps)]
        self._backlog.add(time_s)
        self._settled += time_s < self._settles_s
        return gap

    def answer(self, number: int, latency_s: float) -> None:
        self._backlog.answer(number, latency_s)
        if self._ramp_end is None and number >= max(self._began, self._settled):
            self._ramp_end = len(self._backlog.sizes)
            self.first = self._ramp_end if self.first is None else self.first

    def goes_on(self) -> bool:
        """Called as each request is due. False once the window is complete, or the server is overloaded."""
        backlog, size = self._backlog, self.size
        self.overload = backlog.overload
        if self.overload or self._ramp_end is None:
            return not self.overload
        blocks, rest = divmod(len(backlog.sizes) - self._ramp_end, size)
        if (blocks, rest) >= (1, _COMPARED):
            self.first = len(backlog.sizes) - size
            self.is_steady = abs(self._growth(_COMPARED)) <= _STEADY_GROWTH * size
            if not (self.is_steady or rest):
                self._judge_blocks(blocks)
        # The block is lengthened once the latency is known, and again if the load has made it much longer.
        usual: float = backlog.size if self._began == blocks == rest == 0 else 0
        usual = sum(backlog.sizes[-size:]) / size if self.is_steady else usual
        if _LEAST_LATENCIES * usual > size:
            self.is_steady = False
            self._begin_block(_USUAL_LATENCIES * usual)
        return not (self.is_steady or self.overload)

    def _judge_blocks(self, blocks: int) -> None:
        """A server whose speed varies never repeats itself exactly, so whole blocks are compared."""
        size, growth = self.size, self._growth(self.size)
        self.is_steady = growth <= max(0.5, _NOISY_GROWTH * size)
        lasting = blocks > 2 and growth >= _LEVELLING_OFF * self._growth(size, earlier=size)
        if not self.is_steady and (lasting or blocks >= _MOST_BLOCKS):
            self.overload = f"the unanswered requests kept rising, by {growth:.1f} for each {size} sent"

    def _growth(self, arrivals: int, earlier: int = 0) -> float:
        """How many more requests were in flight at the last arrivals than one block before them, on average."""
        sizes = self._backlog.sizes
        now, then = len(sizes) - earlier, len(sizes) - earlier - self.size
        return (sum(sizes[now - arrivals : now]) - sum(sizes[then - arrivals : then])) / arrivals

    def _begin_block(self, least_requests: float) -> None:
        self.size = poisson.block_size(least_requests)
        self._gaps = poisson.gaps(self.size, self._burstiness, self._seed)
        self._began = len(self._backlog.sizes)
        self._ramp_end = None
