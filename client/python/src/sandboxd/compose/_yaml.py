"""
Reads a compose file, which is YAML 1.2. PyYAML has 1.1, where `1000:50` is a number and `no` is
false. Here a number stays as it was typed, until its key says what it is.
"""

import itertools
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sandboxd._extras import needs
from sandboxd.compose._value import ComposeError, Value
from sandboxd.compose._variables import Variables

with needs("compose"):
    import yaml

_TAG = "tag:yaml.org,2002:"
_PLAIN = {"null": "~|null|Null|NULL|", "bool": "true|True|TRUE|false|False|FALSE", "merge": "<<"}
# Aliases let a small file stand for a huge or an endless one.
_MAX_VALUES = 20_000
_MAX_DEPTH = 64


class _Tagged(NamedTuple):
    tag: str
    data: Any


class _Loader(yaml.SafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        if kind is not yaml.ScalarNode:
            return _TAG + ("map" if kind is yaml.MappingNode else "seq")
        tags = (tag for tag, form in _PLAIN.items() if implicit[0] and re.fullmatch(form, value))
        return _TAG + next(tags, "str")

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _TAG + "merge":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"`{key.value}` is there twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
                key.tag = _TAG + "str"
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        # PyYAML keeps the keys that were overridden, which multiply with each level of merging.
        node.value = list({str(pair[0].value): pair for pair in node.value}.values())


def _construct_tagged(loader: _Loader, node: Any) -> _Tagged:
    if isinstance(node, yaml.ScalarNode):
        is_null = node.style is None and re.fullmatch(_PLAIN["null"], node.value)
        return _Tagged(node.tag, None if is_null else node.value)
    if isinstance(node, yaml.MappingNode):
        return _Tagged(node.tag, loader.construct_mapping(node, deep=True))
    return _Tagged(node.tag, loader.construct_sequence(node, deep=True))


_Loader.add_constructor("!reset", _construct_tagged)
_Loader.add_constructor("!override", _construct_tagged)


def from_data(document: Any, file: str, folder: Path, variables: Variables) -> Value:
    """With its variables filled in."""
    counter = itertools.count()

    def convert(value: Value) -> Value:
        if next(counter) > _MAX_VALUES or len(value.keys) > _MAX_DEPTH:
            raise ComposeError(f"{file} is too large or too deep, with its aliases", file)
        match data := value.data:
            case _Tagged():
                return replace(convert(value.holding(data.data)), tag=data.tag)
            case Mapping():
                data = {str(k): convert(value.child(str(k), item)) for k, item in data.items()}
            case list() | tuple():
                data = [convert(value.child(index, item)) for index, item in enumerate(data)]
            case str():
                data = variables.interpolate(value)
            case None | bool():
                pass
            case _:
                data = str(data)
        return value.holding(data)

    root = convert(Value(document, file, folder))
    if not isinstance(root.data, dict):
        raise root.mistake("a mapping, with the key `services`")
    return root


def read(path: Path, folder: Path, variables: Variables) -> list[Value]:
    """Each document of the file. Relative paths start at `folder`."""
    file = os.fspath(path)
    try:
        with path.open("rb") as stream:
            documents = [each for each in yaml.load_all(stream, _Loader) if each is not None]
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split())
        raise ComposeError(f"{file} is not valid YAML: {problem}", file) from None
    except RecursionError:
        raise ComposeError(f"{file} is nested too deeply", file) from None
    return [from_data(each, file, folder, variables) for each in documents or [None]]
