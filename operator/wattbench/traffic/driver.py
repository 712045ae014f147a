"""Drives a target's servers with its workload. Each call runs an event loop of its own and leaves nothing open."""

import asyncio
import gc
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from time import monotonic, thread_time
from typing import TypeVar

import uvloop

from wattbench.api.errors import InputError
from wattbench.api.workflow import GENERATIVE, calls_at_once
from wattbench.api.workload import Workload
from wattbench.engines.dialect import Dialect
from wattbench.http.replies import Reply
from wattbench.http.route import Access, base_url
from wattbench.http.service import Service, Traffic
from wattbench.inputs.arrivals import Arrival
from wattbench.inputs.prompt_files import Prompt
from wattbench.plan import MAX_USERS, Cell
from wattbench.traffic.calls import Caller, Terms, answer
from wattbench.traffic.cast import Cast
from wattbench.traffic.dialogue import FileDialogue, MixDialogue
from wattbench.traffic.offer import dealer_for, least_requests, offer
from wattbench.traffic.patterns import Load, Send
from wattbench.traffic.prompts import INVITATION, Synthetic, balanced_order, new_salt, tagged
from wattbench.traffic.window import Span, Window
from wattbench.traffic.workflow import Session, shortened

T = TypeVar("T")
Pattern = Callable[[Load], Awaitable[Span | None]]
Callers = Mapping[str, Caller]  # by step; a workload without steps has only TARGET

TARGET = ""
_SPARE_CONNECTIONS = 256


@dataclass
class Driver:
    workload: Workload
    urls: Sequence[str]
    model: str
    keys: Mapping[str, str]  # by step
    prompts: Sequence[Prompt]
    trace: Sequence[Arrival] = ()
    access: Access = field(default_factory=Access)  # to the target
    terms: Terms = field(default_factory=Terms)
    generated_tokens: int = 0  # for all its calls, timed or not
    _dialects: dict[str, Dialect] = field(default_factory=dict)

    @property
    def probed_step(self) -> str | None:
        """The step that stands for the target's own model, if any calls it."""
        steps = self.workload.steps
        return next((step.name for step in steps if not step.url), None) if steps else TARGET

    @property
    def tags_prompts(self) -> bool:
        return self.workload.prefix_reuse == "Prevented"

    @property
    def lengths(self) -> str | None:
        """How the target's replies end, once its dialect is known."""
        steps = [step.name for step in self.workload.steps or () if not step.url and step.api in GENERATIVE]
        names = steps if self.workload.steps else [TARGET] * self.workload.generates
        natural = any(name in self._dialects and not self._dialects[name].force_length for name in names)
        return "Natural" if natural else "Forced" if names else None

    def negotiate(self) -> float | None:
        """Learns each server's dialect. Returns how long the target took over its first request."""
        own = [TARGET, *(step.name for step in self.workload.steps or () if not step.url)]

        async def negotiate_each(callers: Callers) -> dict[str, Reply]:
            found = {name: await each.negotiate(new_salt()) for name, each in callers.items() if each.api != "HTTP"}
            self._untimed([reply for name in own if name in found for reply in callers[name].trials])
            return found

        replies = self._run(negotiate_each)
        if self.probed_step is None:
            return None
        self._untimed([replies[name] for name in own if name in replies])
        return replies[self.probed_step].end - replies[self.probed_step].sent

    def probe(self, prompt: Prompt) -> Reply:
        """Has the target read the prompt, or in a workflow that never calls it, the first model that does."""
        models = (step.name for step in self.workload.steps or () if step.api != "HTTP")
        if (step := self.probed_step) is None and (step := next(models, None)) is None:
            raise InputError("spec.workload.inputTokens: no step calls a model that could count tokens; remove it")
        return self._untimed([self._run(lambda callers: callers[step].probe(prompt, new_salt()))])[0]

    def ask(self, questions: Sequence[str], tokens: int, api: str | None = None) -> list[Reply]:
        """Answers of natural length, one at a time: from the whole workload, or from the target through `api`."""

        def ask_one(callers: Callers, prompt: Prompt) -> Awaitable[Reply]:
            if self.workload.steps and api is None:
                return Session(self.workload.steps, tokens, new_salt(), forced=False).run(callers, prompt, monotonic())
            caller = callers[self.probed_step or TARGET]
            caller.api = api or caller.api
            return caller.generate(prompt, tokens, monotonic(), new_salt(), forced=False, keep=True)

        async def ask_each(callers: Callers) -> list[Reply]:
            return [await answer(partial(ask_one, callers, Prompt.of(text))) for text in questions]

        return self._untimed(self._run(ask_each))

    def use(self, work: Callable[[Caller], Awaitable[T]]) -> T:
        """Untimed calls to the target's own model, which must generate no tokens."""
        return self._run(lambda callers: work(callers[self.probed_step or TARGET]))

    @cached_property
    def synthetic(self) -> Synthetic:
        return Synthetic.calibrated(lambda prompt: self.probe(prompt).prompt_tokens, self._invitation)

    @cached_property
    def _invitation(self) -> str:
        """What ends our own prompts. The user's are left as they are."""
        return INVITATION if self.lengths == "Natural" and not self.workload.prompts else ""

    @cached_property
    def _turns(self) -> list[int]:
        return [1 + len(self.prompts[index].follow_ups) for index in self._order]

    @cached_property
    def _order(self) -> Sequence[int]:
        """A file's order may be the reuse that is to be measured."""
        return balanced_order(self.prompts) if self.tags_prompts else range(len(self.prompts))

    def warm_up(self, cell: Cell, requests: int, seconds: float) -> Window:
        """An untimed closed loop of like requests."""
        return self._load(cell, Cast(), requests, seconds, lambda load: load.bursts(cell.concurrency or 1, refill=True))

    def prime(self, cell: Cell) -> Cast:
        """Has the servers read the cell's shared prefixes, and the histories of conversations that are under way."""
        dealer, salted = dealer_for(self.workload, cell, self._turns), self.tags_prompts
        dialogue: MixDialogue | FileDialogue
        if dealer and self.workload.classes:
            dialogue = MixDialogue(self.workload.classes, self.synthetic, salted=salted)
        elif dealer and max(self._turns, default=1) > 1:
            dialogue = FileDialogue(self._listed, cell.output_tokens or 1, salted=salted)
        else:
            return Cast(dealer)
        cast = Cast(dealer, dialogue)
        replies = self._untimed(self._run(lambda callers: cast.prime(callers[TARGET])))
        return replace(cast, failure=next((f"{r.error}: {r.error_message}" for r in replies if not r.ok), None))

    def measure(self, cell: Cell, cast: Cast | None = None, *, may_drop: bool = False, least_s: float = 0) -> Window:
        """With `may_drop`, the caller waits for the server to be idle. Otherwise every request runs to its end."""
        workload, cast = self.workload, cast or self.prime(cell)
        pattern = partial(offer, workload, cell, self.trace, cast.dealer)
        requests = least_requests(workload, cell, cast.dealer)
        may_drop &= workload.generates and not workload.steps
        seconds = max(workload.min_duration_seconds, least_s)
        return self._load(cell, cast, requests, seconds, pattern, may_drop=may_drop)

    def _load(
        self, cell: Cell, cast: Cast, requests: int, seconds: float, pattern: Pattern, *, may_drop: bool = False
    ) -> Window:
        synthetic = self.synthetic if cell.input_tokens or self.trace else None
        pauses = bool(cast.dealer and cast.dealer.deck.longest_think_s)
        traffic = Traffic(self.workload.request_timeout_seconds, keeps_spares=pauses or not cell.concurrency)

        async def drive(callers: Callers) -> Window:
            send = cast.sender(self._sender(cell, callers, synthetic), callers.get(TARGET))
            spare = min(_SPARE_CONNECTIONS, 4 + math.ceil(cell.offered_requests_per_s or 12))
            sessions = min(cell.concurrency or spare, _SPARE_CONNECTIONS if pauses else MAX_USERS)
            for service in {caller.service for caller in callers.values()}:
                names = {name for name, caller in callers.items() if caller.service is service}
                await service.reserve(sessions * calls_at_once(self.workload.steps, names))
            ticker, cpu_s, began = asyncio.create_task(traffic.clock.tick()), thread_time(), monotonic()
            await asyncio.sleep(0)
            load = Load(send, traffic.drop if may_drop else lambda: None, traffic.clock, requests, seconds)
            steady = await pattern(load)
            ticker.cancel()
            busy = (thread_time() - cpu_s) / (monotonic() - began)
            return Window(load.replies, steady, not cell.concurrency, load.overload, traffic.clock, busy, cast.failure)

        gc.disable()  # a full collection would stop every stream for tens of milliseconds
        try:
            window = self._run(drive, traffic)
        finally:
            gc.enable()
        for reply in window.everything:
            reply.settle()
        self.generated_tokens += window.load_tokens
        return window

    def _listed(self, number: int) -> tuple[int, Prompt]:
        index = self._order[number % len(self._order)]
        prompt = Prompt.of(self.prompts[index].text + self._invitation) if self._invitation else self.prompts[index]
        return index, tagged(prompt) if self.tags_prompts else prompt

    def _sender(self, cell: Cell, callers: Callers, synthetic: Synthetic | None) -> Send:
        steps, distinct, order = self.workload.steps, self.tags_prompts, self._order
        length, tokens, batch = cell.input_tokens, cell.output_tokens, cell.batch_size or 1
        key = new_salt()  # of this load's shared prefixes

        def prompt(number: int) -> Prompt:
            return synthetic.prompt(length) if synthetic and length else self._listed(number)[1]

        async def send(number: int, due: float, share: float) -> Reply:
            salt, first = new_salt() if distinct else None, number * batch
            reply: Reply
            if steps:
                reply = await Session(steps, tokens, salt, share=share).run(callers, prompt(first), due)
            elif tokens:
                reply = await callers[TARGET].generate(prompt(first), shortened(tokens, share), due, salt)
            else:
                reply = await callers[TARGET].encode([prompt(first + i).text for i in range(batch)], due)
            if not length:
                reply.prompt_index = order[first % len(order)]
            elif not steps:
                reply.asked_prompt_tokens = length * batch
            return reply

        async def replay(number: int, due: float, share: float) -> Reply:
            assert synthetic
            arrival = self.trace[number % len(self.trace)]
            shares, text = bool(arrival.stretches), synthetic.of_trace(arrival, int(key, 16))
            salt = (key if shares else new_salt()) if distinct else None
            reply = await callers[TARGET].generate(text, tokens or arrival.output_tokens, due, salt, shares=shares)
            reply.asked_prompt_tokens = max(arrival.input_tokens, synthetic.shortest)
            reply.shared_tokens = arrival.reusable_tokens
            return reply

        return replay if self.trace else send

    def _run(self, work: Callable[[Callers], Awaitable[T]], traffic: Traffic | None = None) -> T:
        shared = traffic or Traffic(self.workload.request_timeout_seconds)

        async def main() -> T:
            callers = self._callers(shared)
            try:
                return await work(callers)
            finally:
                self._dialects = {name: caller.dialect for name, caller in callers.items()}
                shared.close()

        result = uvloop.run(main())
        if self.terms.budget:
            self.terms.budget.require_left()
        return result

    def _callers(self, traffic: Traffic) -> Callers:
        target = Service(self.urls, self.access, traffic)
        callers = {} if self.workload.steps else {TARGET: Caller(target, self.model, self.workload.api, self.terms)}
        elsewhere = Terms(budget=self.terms.budget, natural=self.terms.natural)
        for step in self.workload.steps or ():
            url = step.url and (step.url if step.api == "HTTP" else base_url(step.url))
            service = Service([url], Access(self.keys.get(step.name)), traffic) if url else target
            callers[step.name] = Caller(service, step.model or self.model, step.api, elsewhere if url else self.terms)
        for name, dialect in self._dialects.items():
            callers[name].dialect = dialect
        return callers

    def _untimed(self, replies: list[Reply]) -> list[Reply]:
        for reply in replies:
            reply.settle()
            self.generated_tokens += reply.generated_tokens or 0
        return replies
