"""Loads YAML within fixed limits, without the silent losses that YAML allows, and remembers where each value stood."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from wattbench.api.errors import InputError

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 64
MAX_VALUES = 200_000  # with aliases written out

Location = tuple[str | int, ...]

_TOO_DEEP = f"nested beyond the limit of {MAX_DEPTH} levels; flatten it"
_TAG = "tag:yaml.org,2002:"
_EXPONENT = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?[eE][-+]?[0-9]+$")
_JSON_TAGS = {_TAG + name for name in ("map", "seq", "str", "int", "float", "bool", "null", "merge")}


class _Loader(yaml.CSafeLoader):
    """Dates stay text, and 1e6 is a number, as for kubectl."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _JSON_TAGS]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


def _number(loader: Any, node: yaml.ScalarNode) -> float:
    number = float(loader.construct_yaml_float(node))
    return int(number) if _EXPONENT.match(node.value) and number.is_integer() and abs(number) < 2**53 else number


class Dumper(yaml.SafeDumper):
    """Quotes a text such as 1e6, so that it is read back as one."""


for _kind in (_Loader, Dumper):
    _kind.add_implicit_resolver(_TAG + "float", _EXPONENT, list("-+0123456789"))
_Loader.add_constructor(_TAG + "float", _number)


@dataclass(frozen=True)
class Document:
    value: Any
    node: yaml.Node

    def within(self, *location: str | int) -> "Document":
        value, node = self.value, self.node
        for step in location:
            value, node = value[step], _children(node)[step][1]
        return Document(value, node)

    def line(self, location: Location) -> int:
        """The line of the value at `location`, or of its nearest parent if it is absent."""
        start = node = self.node
        for step in location:
            if not (child := _children(node).get(step)):
                break
            start, node = child
        return _line(start)


def read(path: Path) -> list[Document]:
    """The file's documents, but for empty ones."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); give the path of a manifest") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_BYTES >> 20} MiB for a manifest; split the run")
    try:
        _check_extent(data)
        return [document for node in yaml.compose_all(data, _Loader) if (document := _build(node)).value is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InputError(f"{path}{place}: {_syntax_fault(error, data)}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: is not plain UTF-8 text; save it as UTF-8, without control characters") from None


class _Refused(yaml.MarkedYAMLError):
    def __init__(self, problem: str, mark: Any) -> None:
        super().__init__(problem=problem, problem_mark=mark)


def _syntax_fault(error: yaml.MarkedYAMLError, data: bytes) -> str:
    if isinstance(error, _Refused):
        return str(error.problem)
    if "nesting depth" in str(error.problem):  # the parser looks ahead, and may reach its own limit first
        return _TOO_DEEP
    fix = "check the indentation and brackets, and quote text that holds any of {}[]:,#*&"
    if re.search(rb"(?m)^ *\t|(^ *|:)\xc2\xa0", data):
        fix = "separate and indent with plain spaces, not tabs or no-break spaces"
    elif re.search(rb"(?m)^```", data):
        fix = "remove the ``` lines"
    return f"not valid YAML ({error.problem}); {fix}"


def _check_extent(data: bytes) -> None:
    """Measures the documents as events, before anything recursive or exponential is built from them."""
    anchored: dict[str | None, tuple[int, int]] = {}  # values and levels
    opened: list[list[Any]] = []  # anchor, values before it, deepest level within it
    values = 0
    for event in yaml.parse(data, _Loader):
        depth = len(opened)
        if isinstance(event, yaml.CollectionStartEvent):
            anchored.pop(event.anchor, None)
            opened.append([event.anchor, values, depth])
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, depth = opened.pop()
            anchored[anchor] = values - before, depth - len(opened)
        elif isinstance(event, yaml.ScalarEvent):
            weight = 1 + len(event.value) // 256
            anchored[event.anchor] = weight, 0
            values += weight
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise _Refused(
                    f"*{event.anchor} has no finished &anchor above it; quote it if it is text", event.start_mark
                )
            values += anchored[event.anchor][0]
            depth += anchored[event.anchor][1]
        if opened:
            opened[-1][2] = max(opened[-1][2], depth)
        if depth > MAX_DEPTH:
            raise _Refused(_TOO_DEEP, event.start_mark)
        if values > MAX_VALUES:
            raise _Refused(
                f"over the limit of {MAX_VALUES:,} values, aliases included; split the run", event.start_mark
            )


def _build(node: yaml.Node) -> Document:
    _check(node)
    try:
        return Document(_Loader("").construct_document(node), node)
    except (ValueError, KeyError, IndexError):
        raise _Refused("a value does not fit its !!tag, or is too long a number; quote it", node.start_mark) from None


def _check(node: yaml.Node) -> None:
    if node.tag not in _JSON_TAGS:
        raise _Refused(f"the tag {node.tag} has no meaning in a manifest; remove it", node.start_mark)
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            if item.tag == _TAG + "int" and re.fullmatch(r"0\d+", str(item.value)):  # [1,024] would be 1 and 20
                raise _Refused(f"{item.value} would be octal; drop the zero or the thousands comma", item.start_mark)
            _check(item)
    elif isinstance(node, yaml.MappingNode):
        seen: dict[str, yaml.Node] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _Refused("a key must be text; quote a value that starts with a brace", key.start_mark)
            if key.value in seen:
                raise _Refused(f"{key.value!r} is also set on line {_line(seen[key.value])}; keep one", key.start_mark)
            seen[key.value] = key
            _check(key)
            _check(value)


def _children(node: yaml.Node) -> dict[str | int, tuple[yaml.Node, yaml.Node]]:
    """Each child's key (or itself, in a list) and value."""
    if isinstance(node, yaml.MappingNode):
        return {key.value: (key, value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return {index: (item, item) for index, item in enumerate(node.value)}
    return {}


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1
