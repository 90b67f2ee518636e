"""The tables of the reference pages, and the manual pages' lists of settings."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator

from generate.document import Json, Protocol, named, types
from generate.files import Files, GenerateError

METHODS_PAGE = "docs/reference/methods.md"
TYPE_NAMES = {
    "Bytes": "bytes",
    "Path": "path",
    "Sandbox": "[sandbox](#a-sandbox)",
    "Seconds": "seconds",
    "Settings": "[settings](settings.md)",
    "Size": "size",
    "Time": "time",
}
# What each `enum setting_rule` lets an untrusted caller do.
RULES = {
    "no_change": "not change it",
    "any": "set it freely",
    "clear": "not name a new one",
    "lower": "lower it, but not to 0",
    "tightest": "set `{tightest}`",
    "fewer": "only narrow it",
    "image": "name a listed image",
    "user": "replace root, or the image's user",
    "network": "set `none`, or a listed network",
    "hosts": "name hosts that the profile or the policy covers",
    "routes": "name routes that the profile or the policy lists",
    "ports": "publish ports, with no fixed host port",
    "mounts": "mount a listed source",
}


def _table(head: list[str], rows: Iterable[list[str]]) -> list[str]:
    cells = [head, ["---"] * len(head), *rows]
    return ["", *("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |" for row in cells)]


def _prose(text: str) -> str:
    """The document's text is plain. Names with an underscore, and `~`, are code in Markdown."""
    return re.sub(r"\b[a-z]+(?:_[a-z]+)+\b|~", r"`\g<0>`", text)


def _value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _type(protocol: Protocol, given: Json) -> str:
    if named(given) in TYPE_NAMES:
        return TYPE_NAMES[named(given)]
    schema = protocol.resolve(given)
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{_value(each)}`" for each in schema.get("enum") or [schema["const"]])
    if "oneOf" in schema:
        return " or ".join(_type(protocol, each) for each in schema["oneOf"])
    names = {}
    if "items" in schema:
        names["array"] = f"list of {_type(protocol, schema['items'])}"
    if schema.get("additionalProperties"):
        names["object"] = f"map to {_type(protocol, schema['additionalProperties'])}"
    return " or ".join(names.get(kind, kind) for kind in types(schema))


def _field_rows(protocol: Protocol, schema: Json, prefix: str = "") -> Iterator[list[str]]:
    for name, field in schema.get("properties", {}).items():
        if not field:
            continue
        mark = "" if name in schema.get("required", []) else " (optional)"
        meaning = _prose(field.get("description", ""))
        yield [f"`{prefix}{name}`{mark}", _type(protocol, field), meaning]
        inner, path = (field["items"], f"{name}[]") if "items" in field else (field, name)
        if named(inner) not in TYPE_NAMES:
            yield from _field_rows(protocol, protocol.resolve(inner), f"{prefix}{path}.")


def _param_rows(protocol: Protocol, method: Json) -> Iterator[list[str]]:
    for param in protocol.params(method):
        schema, meaning = param["schema"], _prose(param["summary"])
        if schema.get("default"):
            meaning += f" Default: `{_value(schema['default'])}`."
        mark = " (required)" if param.get("required") else ""
        yield [f"`{param['name']}`{mark}", _type(protocol, schema), meaning]
    if method.get("x-settings"):
        but = ", ".join(f"`{name}`" for name in method.get("x-settings-except", []))
        yield ["any [setting](settings.md)" + (but and f" but {but}"), "", "Overrides the profile."]


def _method(protocol: Protocol, method: Json) -> Iterator[str]:
    yield ""
    yield _prose(f"{method['summary']} {method.get('description', '')}".strip())
    if params := list(_param_rows(protocol, method)):
        yield from _table(["parameter", "type", "meaning"], params)
    given = method["result"]["schema"]
    result = protocol.resolve(given)
    is_sandbox = "SandboxFields" in map(named, result.get("allOf", []))
    fields = list(_field_rows(protocol, result))
    if is_sandbox:
        yield f"\nReturns the {TYPE_NAMES['Sandbox']}{', and:' if fields else '.'}"
    elif not fields and result.get("additionalProperties") is False:
        yield "\nReturns `{}`."
    if fields:
        yield from _table(["result", "type", "meaning"], fields)
    yield ""


def _methods_page(protocol: Protocol, files: Files) -> None:
    names = [method["name"] for method in protocol.methods]
    for name in set(re.findall(r"generate: method (\S+)", files.read(METHODS_PAGE))) - set(names):
        raise GenerateError(f"{METHODS_PAGE} has a section for `{name}`, which is no method")
    index = []
    for name, method in zip(names, protocol.methods, strict=True):
        start = f"<!-- make generate: method {name} -->"
        if start not in (page := files.read(METHODS_PAGE)):
            section = f"\n## {name}\n\n{start}\n<!-- end of method {name} -->\n"
            files.write(METHODS_PAGE, page + section)
        files.fill(METHODS_PAGE, f"method {name}", _method(protocol, method))
        index.append([f"[`{name}`](#{name.replace('.', '')})", _prose(method["summary"])])
    files.fill(METHODS_PAGE, "index", [*_table(["method", "does"], index), ""])
    fields = _field_rows(protocol, protocol.schemas["SandboxFields"])
    files.fill(METHODS_PAGE, "sandbox", [*_table(["field", "type", "meaning"], fields), ""])


def _default(setting: Json) -> str:
    default = setting["x-setting"]["default"]
    if "shown" in setting["x-setting"]:
        return str(setting["x-setting"]["shown"])
    if default in (None, [], {}):
        return "none"
    if isinstance(default, list):
        return ", ".join(default)
    if named(setting["schema"]) == "Size" and default:
        for unit, size in (("g", 1 << 30), ("m", 1 << 20)):
            if default % size == 0:
                return f"{default // size}{unit}"
    return _value(default)


def _setting_row(protocol: Protocol, setting: Json) -> list[str]:
    rules = setting["x-setting"]
    if rules["untrusted"] not in RULES:
        raise GenerateError(f"`untrusted` of `{setting['name']}` is not one of {sorted(RULES)}")
    return [
        f"`{setting['name']}`",
        _type(protocol, setting["schema"]),
        _default(setting),
        _prose(setting["summary"]),
        RULES[rules["untrusted"]].format(tightest=_value(rules.get("tightest"))),
    ]


def _man_entry(protocol: Protocol, setting: Json) -> Iterator[str]:
    text = setting["summary"].removesuffix(".").replace("\\", r"\e")
    if choices := protocol.resolve(setting["schema"]).get("enum"):
        text += f": {', '.join(choices[:-1])} or {choices[-1]}"
    yield f".It Cm {setting['name']}"
    for sentence in re.split(r"(?<=\.) ", f"{text} ({_default(setting)})."):
        for line in textwrap.wrap(sentence, 79, break_on_hyphens=False):
            yield rf"\&{line}" if line.startswith((".", "'")) else line


def _man_flags(protocol: Protocol) -> Iterator[str]:
    names = {setting["name"] for setting in protocol.settings}
    flags = [flag for flag in protocol.flags() if flag["param"] in names]
    for flag in flags:
        letter = f" Pq Fl {flag['letter']}" if "letter" in flag else ""
        yield f".Fl -{flag['name']}{letter} {'.' if flag is flags[-1] else ','}"


def generate(protocol: Protocol, files: Files) -> None:
    _methods_page(protocol, files)
    head = ["setting", "type", "in `standard`", "meaning", "an untrusted caller may"]
    rows = [_setting_row(protocol, setting) for setting in protocol.settings]
    files.fill("docs/reference/settings.md", "settings", [*_table(head, rows), ""])
    entries = [line for setting in protocol.settings for line in _man_entry(protocol, setting)]
    files.fill("man/sandboxd.conf.5", "settings", entries)
    files.fill("man/sandboxctl.1", "settings", _man_flags(protocol))
