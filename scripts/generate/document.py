"""Reads the OpenRPC document, and writes it back with the parts that it repeats filled in."""

import json
import re
from collections import Counter
from typing import Any, TypeAlias

from generate.files import Files, GenerateError

PATH = "protocol/openrpc.json"
WIDTH = 160
Json: TypeAlias = dict[str, Any]

# The extensions, and their keys. A misspelt one would silently leave a default in force.
METHOD_KEYS = {
    "x-timeout",
    "x-settings",
    "x-settings-except",
    "x-always-admitted",
    "x-passes-timeout-on",
    "x-is-binary",
    "x-streams",
    "x-streams-input",
    "x-open-to-task-keys",
}
SETTING_KEYS = {"kind", "default", "fixed", "untrusted"}
OPTIONAL_SETTING_KEYS = {"merge", "tightest", "reported", "shown", "field"}
FLAG_KEYS = {"type", "letter", "alias", "value", "help"}


def reference(section: str, name: str) -> Json:
    return {"$ref": f"#/components/{section}/{name}"}


def named(schema: Json) -> str:
    """The shared schema that this one refers to, or an empty string."""
    return str(schema.get("$ref", "")).rpartition("/")[2]


def types(schema: Json) -> list[str]:
    given = schema.get("type", [])
    return [given] if isinstance(given, str) else list(given)


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise GenerateError(f"{PATH} has the key `{key}` twice in one object")
    return dict(pairs)


def _check_keys(owner: str, keys: set[str], needed: set[str], optional: set[str]) -> None:
    for key in sorted(keys - needed - optional):
        raise GenerateError(f"`{owner}` has `{key}`, not one of {sorted(needed | optional)}")
    for key in sorted(needed - keys):
        raise GenerateError(f"`{owner}` needs `{key}`")


class Protocol:
    def __init__(self, text: str) -> None:
        try:
            self.document: Json = json.loads(text, object_pairs_hook=_unique)
        except json.JSONDecodeError as error:
            raise GenerateError(f"{PATH}: {error}") from None
        self.methods: list[Json] = self.document["methods"]
        self.schemas: Json = self.document["components"]["schemas"]
        shared = self.document["components"]["contentDescriptors"]
        self.settings: list[Json] = [each for each in shared.values() if "x-setting" in each]
        for setting in self.settings:
            keys = set(setting["x-setting"])
            _check_keys(setting["name"], keys, SETTING_KEYS, OPTIONAL_SETTING_KEYS)
        for method in self.methods:
            keys = {key for key in method if key.startswith("x-")}
            _check_keys(method["name"], keys, set(), METHOD_KEYS)
            self._complete_method(method)
        self._complete_settings()
        for schema in self.schemas.values():
            self._complete_object(schema)

    def resolve(self, item: Json) -> Json:
        """Follows references. What stands beside one is kept."""
        if "$ref" not in item:
            return item
        section, name = item["$ref"].split("/")[-2:]
        target = self.document["components"].get(section, {}).get(name)
        if target is None:
            raise GenerateError(f"{PATH} has no {item['$ref']}")
        return self.resolve(target) | {key: item[key] for key in item if key != "$ref"}

    def params(self, method: Json) -> list[Json]:
        """Without `timeout`, and without the settings of a method that takes them all."""
        params = [self.resolve(param) for param in method["params"]]
        hidden = self.settings if method.get("x-settings") else []
        return [param for param in params if param["name"] != "timeout" and param not in hidden]

    def fields(self, schema: Json) -> list[tuple[str, Json, bool]]:
        """An object's fields, its bases' first: name, schema, and whether it is always there."""
        schema = self.resolve(schema)
        fields = [field for base in schema.get("allOf", []) for field in self.fields(base)]
        own = schema.get("properties", {}).items()
        return fields + [(n, field, n in schema.get("required", [])) for n, field in own if field]

    def flags(self) -> list[Json]:
        """The command-line flags that describe a sandbox: `x-flag`, with its defaults."""
        (create,) = (method for method in self.methods if method["name"] == "create")
        flags = []
        for param in [p for p in self.params(create) if "x-flag" in p] + self.settings:
            given, summary = param.get("x-flag", {}), param["summary"]
            _check_keys(param["name"], set(given), set(), FLAG_KEYS)
            flag = {
                "param": param["name"],
                "name": param["name"].replace("_", "-"),
                "type": self._flag_type(param["schema"]),
                "value": "VALUE",
                "help": summary[0].lower() + summary[1:].removesuffix("."),
            }
            flags.append(flag | given)
        return flags

    def _flag_type(self, schema: Json) -> str:
        first, *_ = types(self.resolve(schema)) or ["string"]
        numbers = {"integer": "number", "number": "number"}
        return {"boolean": "on", "array": "words", "object": "labels", **numbers}.get(first, "text")

    def _complete_method(self, method: Json) -> None:
        shared = "contentDescriptors"
        names = [setting["name"] for setting in self.settings]
        settings = [
            reference(shared, n) for n in names if n not in method.get("x-settings-except", [])
        ]
        timeout = reference(shared, "timeout")
        params = [param for param in method.get("params", []) if param != timeout]
        if method.get("x-settings"):
            params = [param for param in params if param not in settings] + settings
        method.update(paramStructure="by-name", params=[*params, timeout])

        text = re.sub(r" ?The default timeout is \d+ seconds\.", "", method.get("description", ""))
        if "x-timeout" in method:
            text += f" The default timeout is {method['x-timeout']} seconds."
        method["description"] = text.strip()
        if not text:
            del method["description"]
        self._complete_object(method["result"]["schema"])

        first = ["name", "summary", "description", "paramStructure"]
        for key in [*first, *sorted(METHOD_KEYS), "params", "result"]:
            if key in method:
                method[key] = method.pop(key)

    def _complete_object(self, schema: Json) -> None:
        """In draft 7, an object that is closed must name its bases' fields again."""
        inherited = [name for base in schema.get("allOf", []) for name, _, _ in self.fields(base)]
        if inherited:
            own = {name: field for name, field in schema.get("properties", {}).items() if field}
            schema["properties"] = {name: {} for name in inherited} | own

    def _complete_settings(self) -> None:
        properties = {setting["name"]: self._reported(setting) for setting in self.settings}
        # `required` stays as it is: an older daemon's answers lack the newer settings.
        self.schemas["Settings"].update(properties=properties)

    def _reported(self, setting: Json) -> Json:
        """The schema of a setting's value in an answer."""
        schema: Json = setting["x-setting"].get("reported", setting["schema"])
        if named(schema) == "Size":
            schema = reference("schemas", "Count")
        if setting["x-setting"]["default"] is not None:
            return schema
        schema = self.resolve(schema)
        if "enum" in schema:
            return schema | {"enum": [*schema["enum"], None]}
        return schema | {"type": [*types(schema), "null"]}


def _is_one_line(value: Any) -> bool:
    """However long: a string, a list of them, or a parameter that is not a setting."""
    if isinstance(value, dict):
        return {"summary", "schema"} <= value.keys() and "x-setting" not in value
    return not isinstance(value, list) or all(isinstance(item, str) for item in value)


def _lines(value: Any, head: str, indent: str, tail: str) -> list[str]:
    """A value that is too long for a line has a line for each member, but short ones share."""
    line = indent + head + json.dumps(value, ensure_ascii=False) + tail
    if len(line) <= WIDTH or _is_one_line(value):
        return [line]
    if head == '"result": ' and value.keys() == {"name", "schema"}:
        head += f'{{"name": {json.dumps(value["name"])}, "schema": '
        return _lines(value["schema"], head, indent, "}" + tail)
    is_object = isinstance(value, dict)
    members = [(f'"{k}": ', v) for k, v in value.items()] if is_object else [("", v) for v in value]
    lines = [indent + head + ("{" if is_object else "[")]
    may_join = False
    for index, (key, member) in enumerate(members, 1):
        inner = _lines(member, key, indent + "  ", "," if index < len(members) else "")
        stands_alone = member and isinstance(member, dict) and key != '"schema": '
        is_short = len(inner) == 1 and not stands_alone
        if may_join and is_short and len(lines[-1] + inner[0].strip()) < WIDTH:
            lines[-1] += " " + inner[0].strip()
        else:
            lines += inner
        may_join = is_short
    return [*lines, indent + ("}" if is_object else "]") + tail]


def generate(protocol: Protocol, files: Files) -> None:
    files.write(PATH, "\n".join(_lines(protocol.document, "", "", "")) + "\n")
