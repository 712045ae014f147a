"""Results that are awkward to show."""

import itertools
import json
import random

from tests.synthetic import Series

# Each piece means something to HTML, Jinja, SVG or matplotlib.
MARKUP = '_<img src=x onerror="alert(1)">$x^$ {{7*7}} &amp; \\$ 模型'
SCRIPT = "</td></table><script>document.title='run'</script>]]><!-- $\\frac$ {% raw %}"


def marked_up(root):
    """Markup in every text that a user, a server or a model can put into the results."""
    columns = {"model": MARKUP, "run": SCRIPT, "device_model": SCRIPT, "source": SCRIPT}
    for variant, replicas in (("_$a$<b>", 1), ("$\\b$&lt;", 2)):
        series = Series(root, f"{MARKUP}.{variant}", replicas=replicas, devices=replicas, **columns)
        for length in (100, 200):
            busy, flagged = {"_$c$<i>": 0.9}, {"flags": ["PowerCap"], "findings": [SCRIPT]}
            series.sweep(2 * replicas, [1, 2, 4, 8], watts=100, busy=busy, output_tokens=length, **flagged)
        series.answers("User", [SCRIPT, MARKUP], expected=MARKUP)
        series.skip(message=SCRIPT, output_tokens=999)
        series.attempt("Failed", reason="ServerDied", message=SCRIPT, log=SCRIPT)
        series.attempt(startup_s=5, command=[SCRIPT], configuration='{"args": ["</pre><h1>big</h1>"]}')
    flow = Series(root, "flow.gpu")
    flow.workflow([("_$d$<u>", 1, None), ("answer", 2, 10)])
    flow.attempt()
    return root


def crowded(root):
    """One model on 24 variants with long names, an SLO, and some that failed, were spoiled or did not finish."""
    noise = random.Random(0)
    fleet = {"a100-sxm4-80gb": 1, "h100-sxm5-80gb": 1.9, "mi300x-192gb": 1.6, "cloud-ai-100-ultra": 0.3}
    for index, (card, precision, replicas) in enumerate(itertools.product(fleet, ["bf16", "fp8"], [1, 2, 4])):
        target = f"llama-3-70b-instruct.{card}-{precision}-x{replicas}"
        series = Series(root, target, precision=precision, replicas=replicas, devices=2 * replicas, accelerator=card)
        if index == 5:
            series.attempt("Failed", reason="OutOfMemory", message="the weights do not fit; add devices")
            continue
        pace = fleet[card] * (1.5 if precision == "fp8" else 1)
        for repeat in range(2):
            spoiled = {"valid": False, "flags": ["Throttled"], "findings": ["too hot"]} if index == 8 else {}
            timing = {"service_s": 2 / pace * noise.gauss(1, 0.01), "slo_s": 4, "repeats": 1, "repeat": repeat}
            series.sweep(4 * replicas, [1, 4, 16, 64], watts=500 * replicas * fleet[card] ** 0.5, **timing, **spoiled)
        series.attempt("Running" if index == 20 else "Succeeded", startup_s=60 / pace, download_s=90)
    return root


def many_models(root):
    """Twelve models on two unlike accelerators, under an SLO."""
    for index, (card, devices, scope) in itertools.product(range(12), [("a100", 4, "GPU"), ("qaic", 1, "board")]):
        series = Series(root, f"granite-{index}b-instruct.{card}", devices=devices)
        for repeat, users in itertools.product(range(2), [4, 16]):
            slo = {"slo_percentile": 95, "slo_latency_s": 60, "slo_met": True}
            speed = users * devices * 20 + repeat
            series.cell(speed, 50 * devices**2, concurrency=users, repeat=repeat, power_scope=scope, **slo)
        series.attempt()
    return root


def sprawling(root):
    """Names as long as a manifest allows, with no place to break, over a matrix of 14 lengths."""
    for variant, pace in (("w" * 30, 1), ("m" * 30, 9000)):
        series = Series(root, f"{'granite' * 4}.{variant}", device_model="NVIDIA RTX PRO 6000 Blackwell Server Edition")
        for users, power in itertools.product([1, 1000, 1024], range(14)):
            series.cell(pace * users**0.5 * (power + 1), 300, concurrency=users, output_tokens=2 ** (power + 1))
        series.attempt(startup_s=pace, download_s=90)
    return root


def engines(root):
    """One model on one CPU, under three engines."""
    for engine, slots in {"vLLM": 8, "LlamaCpp": 4, "Transformers": 1}.items():
        columns = {"accelerator": engine.lower(), "vendor": "CPU", "devices": 0, "engine": engine}
        series = Series(root, f"smol.{engine.lower()}", **columns)
        series.sweep(slots, [1, 2, 4, 8, 16])
        series.attempt(cpu_model="AMD EPYC 7763 64-Core Processor", engine_version="1.2", startup_s=2 * slots)
    return root


def nodes(root):
    """Two replicas on each of 1, 2 and 4 nodes. The fourth node is slow."""
    for count, slots in {1: 16, 2: 32, 4: 56}.items():
        names = [f"gpu-{index // 2:02}.cluster.example.org" for index in range(2 * count)]
        speeds = [0.5 if index >= 6 else 1 for index in range(2 * count)]
        columns = {"nodes": count, "replica_nodes": names, "replica_latency_s": [2 / speed for speed in speeds]}
        columns |= {
            "replica_shares": [speed / sum(speeds) for speed in speeds],
            "device_model": "NVIDIA H100 80GB HBM3",
        }
        columns |= {"flags": ["SlowNode"], "findings": [f"{names[-1]} took twice as long"]} if count == 4 else {}
        series = Series(root, f"llama.n{count}", accelerator="h100", replicas=2 * count, devices=2 * count, **columns)
        series.sweep(slots, sorted({4, 16, slots, slots + 1, 128}), slo_s=2.02, watts=1000 * count)
        series.attempt()
    return root


def mix(root):
    """Chat and documents, with an SLO each. Chat misses its TTFT of 1 s above 8 users on `l4`, and 16 on `h100`."""
    limits = {"slo_percentile": 90, "slo_ttft_s": 5, "slo_tpot_s": None, "slo_latency_s": None}
    slo = limits | {"class_slos": json.dumps({"chat": limits | {"slo_ttft_s": 1}})}
    classes = {"chat": (400, 1), "documents": (6000, 2)}
    for card, most in {"l4": 8, "h100": 16}.items():
        series = Series(root, f"llama.{card}", output_tokens=None, class_verdicts='{"chat": {}, "documents": {}}')
        for users, repeat in itertools.product([2, 8, 16, 32], range(2)):
            ttft_s = 0.9 * users / most
            requests = [
                {"request_class": name, "ok": True, "prompt_tokens": tokens, "generated_tokens": 101, "tpot_s": 0.02}
                | {"ttft_s": ttft_s * slower, "latency_s": ttft_s * slower + 2}
                for name, (tokens, slower) in list(classes.items()) * 30
            ]
            rate = users / (1.5 * ttft_s + 2)
            row = {"concurrency": users, "repeat": repeat, "requests_per_s": rate, "ttft_p95_s": 2 * ttft_s}
            row |= {"latency_mean_s": 1.5 * ttft_s + 2, "latency_p95_s": 2 * ttft_s + 2}
            series.cell(101 * rate, 20 * most, raw={"requests": requests}, tpot_p95_s=0.02, **row)
        series.attempt(**slo)
    return root
