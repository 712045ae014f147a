"""Derives the CRD and the JSON schema for editors from the pydantic models."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema

from wattbench.api import labels
from wattbench.api.model import Model, rules
from wattbench.api.spec import BenchmarkRun, Spec
from wattbench.api.status import Status

Schema = dict[str, Any]

# What a local run does without, or checks in its plan, but the API server can refuse at apply time.
_CLUSTER_RULES = (
    ("has(self.results)", "a run on a cluster needs results.claimName, the volume to write to"),
    (
        "self.accelerators.all(a, has(a.image) || has(a.endpoint))",
        "each accelerator needs an image to launch, or an endpoint",
    ),
    (
        "self.models.all(m, !has(m.variants) || m.variants.all(v,"
        " self.accelerators.exists(a, a.name == v.accelerator)))",
        "each variant's accelerator must be the name of an entry in spec.accelerators",
    ),
)

# The API server shows this until an operator writes a status, so a run that none watches still says why it waits.
UNSEEN = {
    "reason": "WaitingForOperator",
    "message": "No operator has seen this run. If that lasts, none watches this namespace: apply the run in the "
    "operator's own, or add this one to the chart's `namespaces`. Or the operator's pod is not running.",
}

_COLUMNS = (
    {"name": "Phase", "type": "string", "jsonPath": ".status.phase"},
    {"name": "Targets", "type": "string", "jsonPath": ".status.finishedTargets"},
    {"name": "Cells", "type": "string", "jsonPath": ".status.progress"},
    {"name": "Reason", "type": "string", "jsonPath": ".status.reason"},
    {"name": "Flags", "type": "string", "jsonPath": ".status.flags"},
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    {"name": "Message", "type": "string", "jsonPath": ".status.message", "priority": 1},
)


def _map_children(node: Schema, convert: Any) -> Schema:
    node = dict(node)
    if "properties" in node:
        node["properties"] = {name: convert(child) for name, child in node["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(node.get(key), dict):
            node[key] = convert(node[key])
    return node


class _Described(GenerateJsonSchema):
    """Gives each field its docstring. pydantic's own setting for that would read the source at every start."""

    def model_schema(self, schema: ModelSchema) -> Schema:
        found, model = super().model_schema(schema), schema["cls"]
        for owner in reversed(model.__mro__[: model.__mro__.index(Model)]):
            for name, text in _docstrings(owner):
                found["properties"][model.model_fields[name].alias]["description"] = text
        return found


def _docstrings(model: type) -> Iterator[tuple[str, str]]:
    (definition,) = ast.parse(inspect.getsource(model)).body
    for statements in pairwise(ast.iter_child_nodes(definition)):
        match statements:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                yield name, text


def inlined(model: type[Model]) -> Schema:
    """The model's JSON schema as one tree: no references, no titles, and absence in place of null."""
    root = model.model_json_schema(schema_generator=_Described)
    definitions = root.pop("$defs", {})

    def convert(node: Schema) -> Schema:
        node = dict(node)
        if {"type": "null"} in node.get("anyOf", []):
            (present,) = (choice for choice in node.pop("anyOf") if choice != {"type": "null"})
            node = present | node
        if "$ref" in node:
            node = definitions[node.pop("$ref").rpartition("/")[2]] | node
        node.pop("title", None)
        if "default" in node and node["default"] is None:
            del node["default"]
        if "const" in node:
            node["enum"] = [node.pop("const")]
        if "description" in node:
            node["description"] = " ".join(node["description"].split())
        # An object that is optional but never null has defaults of its own, which apply only if it is present.
        parents = [
            name
            for name, child in node.get("properties", {}).items()
            if "$ref" in child and "default" not in child and name not in node.get("required", [])
        ]
        node = _map_children(node, convert)
        for name in parents:
            node["properties"][name]["default"] = {}
        return node

    return convert(root)


def _structural(node: Schema) -> Schema:
    """Rewrites a schema in the subset of OpenAPI 3.0 that the API server takes."""
    node = _map_children(node, _structural)
    if isinstance(node.get("additionalProperties"), bool) and node.pop("additionalProperties"):
        node["x-kubernetes-preserve-unknown-fields"] = True
    if isinstance(node.get("type"), list):  # the API server has no such union, so the operator checks these
        return {"description": node["description"], "x-kubernetes-preserve-unknown-fields": True}
    if node.get("anyOf") == [{"type": "integer"}, {"type": "string"}]:
        node["x-kubernetes-int-or-string"] = True
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in node:
            node[bound], node[exclusive] = node[exclusive], True
    if node.get("default") == {} and "x-kubernetes-validations" in node:  # its rules run on the default as written
        node["default"] = {name: child["default"] for name, child in node["properties"].items() if "default" in child}
    if "enum" in node:  # the cost of a CEL rule is estimated from the longest string that it could meet
        node["maxLength"] = max(map(len, node["enum"]))
    return node


def editor_schema() -> Schema:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": labels.KIND} | inlined(BenchmarkRun)


def crd() -> Schema:
    spec = _structural(inlined(Spec)) | {"description": "What to measure."}
    for key, added in rules(*_CLUSTER_RULES).items():
        spec[key] = spec.get(key, []) + added
    schema = {
        "type": "object",
        "description": BenchmarkRun.__doc__,
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}},
            "spec": spec,
            "status": _structural(inlined(Status))
            | {"description": "What the operator has observed.", "default": UNSEEN},
        },
    }
    version = {
        "name": labels.VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": list(_COLUMNS),
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{labels.PLURAL}.{labels.GROUP}"},
        "spec": {
            "group": labels.GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": labels.KIND,
                "plural": labels.PLURAL,
                "singular": labels.KIND.lower(),
                "shortNames": ["br"],
            },
            "versions": [version],
        },
    }
