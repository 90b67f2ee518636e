"""The daemon's tables of methods and of settings, and sandboxctl's flags."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from generate.document import Json, Protocol, named, types
from generate.files import Files, GenerateError

# The shared schemas that have a check of their own in daemon/rpc/message/param.c.
PARAM_TYPES = {
    "Bytes": "BYTES",
    "Mode": "MODE",
    "Name": "NAME",
    "Path": "PATH",
    "RequestId": "REQUEST",
    "Size": "SIZE",
    "StringMap": "LABELS",
    "TaskId": "NAME",
    "Terminal": "TERMINAL",
    "Variables": "VARIABLES",
}
PLAIN_TYPES = {"boolean": "BOOLEAN", "string": "STRING", "integer": "COUNT", "number": "SECONDS"}
METHOD_KEYS = [
    "timeout",
    "always-admitted",
    "passes-timeout-on",
    "is-binary",
    "streams",
    "streams-input",
    "open-to-task-keys",
]
FIELD_TYPES = {"TEXT": "const char *", "FLAG": "bool ", "WHOLE": "uint64_t ", "NUMBER": "double "}


def _string(text: str) -> str:
    return json.dumps(text)


def _json_string(value: object) -> str:
    return _string(json.dumps(value, separators=(",", ":")))


def _handler(method: Json) -> str:
    return "method_" + str(method["name"]).removeprefix("rpc.")


def _param_type(protocol: Protocol, param: Json) -> str:
    schema = protocol.resolve(param["schema"])
    if "x-setting" in param:
        return "ANY"
    if named(param["schema"]) in PARAM_TYPES:
        return PARAM_TYPES[named(param["schema"])]
    if "enum" in schema:
        return "CHOICE"
    if len(types(schema)) != 1:
        return "ANY"
    if (schema.get("minimum"), schema.get("maximum")) == (1, 65535):
        return "SHORT"
    if schema.get("items") == {"type": "string"}:
        return "STRINGS"
    return PLAIN_TYPES.get(schema["type"], "ANY")


def _param_row(protocol: Protocol, param: Json) -> str:
    if param["name"] == "encoding" and named(param["schema"]) == "Encoding":
        return "PARAM_ENCODING"
    cells = [_string(param["name"]), f"PARAM_{_param_type(protocol, param)}"]
    if param.get("required"):
        cells.append(".required = true")
    if cells[1] == "PARAM_CHOICE":
        choices = protocol.resolve(param["schema"])["enum"]
        cells.append(f".choices = CHOICES({', '.join(map(_string, choices))})")
    return f"{{{', '.join(cells)}}}"


def _method_row(protocol: Protocol, method: Json) -> str:
    cells = [_string(method["name"]), f".handle = {_handler(method)}"]
    if method.get("x-settings"):
        cells.append(".further = settings_name_at")
    for key in METHOD_KEYS:
        if f"x-{key}" in method:
            cells.append(f".{key.replace('-', '_')} = {json.dumps(method[f'x-{key}'])}")
    if rows := [f"\n        {_param_row(protocol, param)}" for param in protocol.params(method)]:
        cells.append(f".params = PARAMS({','.join(rows)})")
    return f"    {{{', '.join(cells)}}},"


def _kinds() -> dict[str, tuple[str, Path]]:
    """The shape and the header of each kind of value that daemon/settings/ defines."""
    definition = re.compile(
        r"^const struct value_kind (\w+) =\s*\{\s*(?:\.shape = )?SHAPE_(\w+)", re.M
    )
    return {
        name: (shape, path.with_suffix(".h"))
        for path in Path("daemon/settings").glob("**/*.c")
        for name, shape in definition.findall(path.read_text(encoding="utf-8"))
    }


def _setting_row(setting: Json) -> str:
    rules = setting["x-setting"]
    macro = "FIELD" if rules.get("field", True) else "NO_FIELD"
    cells = [
        f"{macro}({setting['name']}, {rules['kind']})",
        _json_string(rules["default"]),
        f"MERGE_{rules.get('merge', 'replace').upper()}",
        "FIXED_AT_START" if rules["fixed"] else "NOT_FIXED",
        f"RULE_{rules['untrusted'].upper()}",
        *([_json_string(rules["tightest"])] if "tightest" in rules else []),
    ]
    return f"{{{', '.join(cells)}}},"


def _settings_fields(protocol: Protocol, kinds: dict[str, tuple[str, Path]]) -> Iterator[str]:
    for setting in protocol.settings:
        rules = setting["x-setting"]
        if rules["kind"] not in kinds:
            raise GenerateError(
                f"`{setting['name']}` needs `const struct value_kind {rules['kind']}` in "
                f"daemon/settings/, which has {', '.join(sorted(kinds))}"
            )
        if field := rules.get("field", True):
            comment = f" /* {field} */" if isinstance(field, str) else ""
            c_type = FIELD_TYPES.get(kinds[rules["kind"]][0], "const json_t *")
            yield f"{c_type}{setting['name']};{comment}"


def _flag_row(flag: Json) -> str:
    cells = [
        _string(flag["name"]),
        f"'{flag['letter']}'" if "letter" in flag else "0",
        f"FLAG_{flag['type'].upper()}",
        "NULL" if flag["type"] == "on" else _string(flag["value"]),
        _string(flag["help"]),
        *([_string(flag["alias"])] if "alias" in flag else []),
    ]
    return f"{{{', '.join(cells)}}},"


def generate(protocol: Protocol, files: Files) -> None:
    methods = sorted(protocol.methods, key=lambda method: str(method["name"]))
    table = "daemon/methods/service/method_table"
    files.fill(f"{table}.c", "methods", (_method_row(protocol, method) for method in methods))
    files.fill(f"{table}.h", "handlers", (f"method_fn {_handler(method)};" for method in methods))

    kinds = _kinds()
    files.fill("daemon/settings/settings.h", "fields", _settings_fields(protocol, kinds))
    headers = {kinds[setting["x-setting"]["kind"]][1] for setting in protocol.settings}
    files.fill("daemon/settings/table.c", "kinds", (f'#include "{h}"' for h in sorted(headers)))
    files.fill("daemon/settings/table.c", "settings", map(_setting_row, protocol.settings))
    files.fill("client/sandboxctl/settings_flags.c", "flags", map(_flag_row, protocol.flags()))
