"""What several engines of batching.py hold in the long run, when each request goes to the least busy of them."""

import heapq
import random

from tests.fakes import batching
from tests.fakes.batching import Engine, Job


def attainment(service, replicas, users, seed, rounds=24):
    """The share of requests within the TPOT limit, once every user has sent four."""
    draw, engines = random.Random(seed), [Engine(service.physics, f"{seed} {n}") for n in range(replicas)]
    in_flight, stepping, ends, good = [0] * replicas, set(), [], []

    def step(replica, now):
        if replica not in stepping and engines[replica].busy:
            stepping.add(replica)
            heapq.heappush(ends, (now + engines[replica].begin()[0], replica))

    def send(tokens, now):
        replica = min(range(replicas), key=lambda each: (in_flight[each], draw.random()))
        in_flight[replica] += 1
        engines[replica].waiting.append(Job(service.prompt, tokens, now))
        step(replica, now)

    for _ in range(users):
        send(draw.randint(1, service.output), 0)
    while len(good) < rounds * users:
        now, replica = heapq.heappop(ends)
        stepping.remove(replica)
        ended = engines[replica].finish(1, now)
        step(replica, now)  # before the next requests of these users arrive
        for job in ended:
            in_flight[replica] -= 1
            good.append((now - job.first) / (service.output - 1) <= service.tpot_s)
            send(service.output, now)
    return sum(good[4 * users :]) / len(good[4 * users :])


def true_users(service, replicas, requests=20_000):
    def holds(users):
        shares = [attainment(service, replicas, users, seed) for seed in range(1 + requests // (24 * users))]
        return sum(shares) / len(shares) >= 0.95

    each = batching.true_users(service, requests)
    held, missed = replicas * (each - 1), replicas * (each + 1)
    while missed - held > 1:
        users = (held + missed) // 2
        held, missed = (users, missed) if holds(users) else (held, users)
    return held
