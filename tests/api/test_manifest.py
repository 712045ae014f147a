import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.builders import manifest as built
from wattbench import plan
from wattbench.api import documents, manifest
from wattbench.api.errors import InputError

GOOD = """\
apiVersion: wattbench.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: first}
spec:
  accelerators:
    - {name: a100, vendor: NVIDIA}
  models:
    - name: qwen
      source: Qwen/Qwen3-0.6B
"""
CLAIM = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: results}\n"
AS_STORED = yaml.safe_load(GOOD) | {
    "metadata": {"name": "first", "uid": "0", "generation": 2, "annotations": {"a": "b"}, "managedFields": [{}]},
    "spec": manifest.parse(yaml.safe_load(GOOD)).spec.model_dump(exclude_none=True),
    "status": {"phase": "Running"},
}
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
TOWER = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} {'[' * 30}*a{n - 1}{']' * 30}\n" for n in range(1, 40))


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "run.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return manifest.read(tmp_path / "run.yaml")

    return read


SAME = {
    "windows": b"\xef\xbb\xbf" + GOOD.replace("\n", "\r\n").encode(),
    "powershell redirection": GOOD.encode("utf-16"),
    "json": json.dumps(yaml.safe_load(GOOD), indent="\t"),
    "empty documents": f"---\n{GOOD}---\n# the end\n",
    "beside its claim": f"{CLAIM}---\n{GOOD}",
    "empty fields": GOOD + "      args:\n  workload:\n",
    "merge key": GOOD.replace("{name: a100, vendor: NVIDIA}", "{<<: {name: other, vendor: NVIDIA}, name: a100}"),
    "kubectl get": yaml.dump(AS_STORED),
    "kubectl get of all": yaml.dump({"apiVersion": "v1", "kind": "List", "items": [AS_STORED]}),
}


@pytest.mark.parametrize("form", SAME)
def test_other_forms_give_the_same_run(read, form):
    assert read(SAME[form]) == read(GOOD)


def test_an_exponent_is_a_number(read):
    spec = read(GOOD + "  workload: {maxTotalTokens: 1e6}\n  slo: {tpotSeconds: 5E-02}\n").spec
    assert (spec.workload.max_total_tokens, spec.slo.tpot_seconds) == (1_000_000, 0.05)


def test_a_date_stays_text(read):
    assert read(GOOD + "      revision: 2025-01-31\n").spec.models[0].revision == "2025-01-31"


BAD = {
    "misspelt field": (
        GOOD + "      maxModelLength: 8\n",
        "line 10: spec.models[0].maxModelLength: unknown field; did you mean maxModelLen?",
    ),
    "snake case": (GOOD + "  workload: {output_tokens: [1]}\n", "did you mean outputTokens?"),
    "misplaced field": (
        GOOD + "  concurrency: [1]\n",
        "spec.concurrency: unknown field; it belongs under spec.workload",
    ),
    "unknown field": (GOOD + "  power: {colour: red}\n", "use one of policy, idleSeconds"),
    "missing field": (
        GOOD.replace("      source: Qwen/Qwen3-0.6B\n", ""),
        "line 8: spec.models[0].source: is required",
    ),
    "wrong case": (GOOD.replace("NVIDIA", "nvidia"), "vendor: 'nvidia' is not allowed; did you mean NVIDIA?"),
    "unknown choice": (GOOD.replace("NVIDIA", "TPU9000"), "use 'NVIDIA', 'Qualcomm'"),
    "number for a list": (GOOD + "  workload: {concurrency: 4}\n", "must be a list, and 4 is not; write it as [a, b]"),
    "number in args": (
        GOOD + "      args: [--seed, 4]\n",
        "args[1]: must be text, and the value is not; put it in quotes",
    ),
    "unit": (GOOD + "      maxModelLen: 8k\n", "must be a whole number, and '8k' is not; write it without"),
    "zero": (GOOD + "  workload: {concurrency: [1, 0]}\n", "concurrency[1]: 0 is too small; use 1 or more"),
    "repeated value": (GOOD + "  workload: {concurrency: [4, 4]}\n", "4 appears twice"),
    "thousands comma": (GOOD + "  workload: {outputTokens: [1,024]}\n", "024 would be octal"),
    "bad name": (GOOD.replace("name: qwen", "name: Qwen_3"), "'Qwen_3' is not allowed; use lower-case letters"),
    "duplicate key": (GOOD + "  models: []\n", "line 10, column 3: 'models' is also set on line 7"),
    "two runs": (f"{GOOD}---\n{GOOD}", "holds 2 BenchmarkRuns (lines 1 and 11)"),
    "another kind": (CLAIM, "kind: 'PersistentVolumeClaim' is not allowed"),
    "empty": ("", "holds no BenchmarkRun"),
    "prose": ("hello", "not a manifest"),
    "tab": (GOOD.replace("  models", "\tmodels"), "indent with plain spaces"),
    "unquoted placeholder": (GOOD + "      args: [{port}]\n", "put it in quotes"),
    "template": (GOOD + "      revision: {{ tag }}\n", "a key must be text"),
    "number for a key": (GOOD + "  7: x\n", "spec[7]"),
    "python tag": (GOOD + "  retry: !!python/name:os.getcwd ''\n", "has no meaning in a manifest"),
    "wrong tag": (GOOD + "  retry: !!int one\n", "does not fit its !!tag"),
    "latin-1": (GOOD.encode() + b"# caf\xe9 \n", "save it as UTF-8"),
    "too large": (GOOD + "#" * documents.MAX_BYTES, "over the limit of 4 MiB"),
    "too deep": ("[" * 1_000_000, "limit of 64 levels"),
    "too deep by aliases": (TOWER, "limit of 64 levels"),
    "too many aliases": (BOMB, "limit of 200,000 values"),
    "alias within itself": ("a: &a [*a]", "*a has no finished &anchor"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_fault_is_named_with_its_fix(read, fault):
    content, message = BAD[fault]
    with pytest.raises(InputError) as raised:
        read(content)
    assert message in str(raised.value)


def test_a_misspelt_required_field_is_one_fault(read):
    with pytest.raises(InputError, match=r"\A[^\n]*did you mean source\?\Z"):
        read(GOOD.replace("source", "sorce"))


@pytest.mark.parametrize(
    "endpoint",
    [
        {"url": "https://me:hunter2@example.org"},
        {"urls": ["https://example.org?key=hunter2", "https://example.org?key=other"]},
        {"url": "https://example.org:hunter2"},
        {"url": "https://example.org", "apiKeySecretRef": "hunter2"},
        {"url": "https://example.org", "apiKey": "hunter2"},
    ],
)
def test_a_misplaced_secret_is_not_repeated(endpoint):
    with pytest.raises(InputError, match=r"spec.accelerators\[0\].endpoint") as raised:
        manifest.parse(built(accelerators=[{"name": "e", "endpoint": endpoint}]))
    assert "hunter2" not in str(raised.value)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, (*path, key))


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=4,
)


@given(st.sampled_from(list(places(AS_STORED))[1:]), ANYTHING)
def test_any_value_anywhere_is_planned_or_refused_by_its_path(path, value):
    parent = edited = json.loads(json.dumps(AS_STORED))
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = value
    try:
        assert plan.targets(manifest.parse(edited))
    except InputError as error:
        assert str(error).startswith(path[0])


@given(st.integers(0, len(GOOD)), st.text("{}[]:,&*!|>'\"%@#-?<=~ \n\t0a.", max_size=6))
def test_no_typing_slip_gives_anything_but_an_input_error(tmp_path_factory, position, slip):
    path = tmp_path_factory.getbasetemp() / "slip.yaml"
    path.write_text(GOOD[:position] + slip + GOOD[position:])
    with suppress(InputError):
        assert manifest.read(path).kind == "BenchmarkRun"
