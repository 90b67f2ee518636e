"""
Reads a compose file, which is YAML 1.2. PyYAML has 1.1, where `1000:50` is a number and `no` is
false. Here a number stays as it was typed, until its key says what it is.
"""

import re
from pathlib import Path
from typing import Any

from sandboxd._extras import needs

with needs("inspect"):
    import yaml

_TAG = "tag:yaml.org,2002:"
_PLAIN = {"null": "~|null|Null|NULL|", "bool": "true|True|TRUE|false|False|FALSE", "merge": "<<"}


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


def read_compose(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return yaml.load(file, _Loader) or {}
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
