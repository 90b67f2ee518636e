"""The Python package's results, its plain calls, the methods of its classes, and its flags."""

import re
from collections.abc import Iterator
from pathlib import Path

from generate.document import Json, Protocol, named, types
from generate.files import Files, GenerateError
from generate.positional import POSITIONAL

PACKAGE = "client/python/src/sandboxd"
# The package has no `cancel`, and client.py binds the others itself.
NOT_BOUND = {"watch", "cancel", "create", "fork", "list"}
PLAIN_TYPES = {"boolean": "bool", "integer": "int", "number": "float", "string": "str"}
READERS = {
    "on": "None",
    "text": "str",
    "number": "_number",
    "folder": "os.path.abspath",
    "list": "_item",
    "words": "_words",
    "mounts": "_mount",
    "labels": "_label",
    "environ": "_variable",
}
PLAIN_HEAD = '''"""The calls that only pass their arguments on. `make generate` writes this file."""

from typing import Any, Literal

from sandboxd import results
from sandboxd._calls import call, given
from sandboxd._connection import Plan
from sandboxd._connection_pool import Link, StrPath
from sandboxd.results import load
'''


def _annotation(protocol: Protocol, given: Json, optional: bool = False) -> str:
    schema = protocol.resolve(given)
    if "x-python" in schema:
        return str(schema["x-python"])
    if "enum" in schema:
        values = [value for value in schema["enum"] if value is not None]
        options = [f"Literal{values!r}"]
        optional |= None in schema["enum"]
    elif "const" in schema:
        options = [type(schema["const"]).__name__]
    else:
        options = [_one_type(protocol, schema, kind) for kind in types(schema) if kind != "null"]
        optional |= "null" in types(schema)
    return " | ".join([*(options or ["Any"]), *["None"] * optional])


def _one_type(protocol: Protocol, schema: Json, kind: str) -> str:
    if kind == "array":
        return f"list[{_annotation(protocol, schema.get('items', {}))}]"
    if kind != "object":
        return PLAIN_TYPES[kind]
    values = schema.get("additionalProperties") or {}
    return str(schema.get("title") or f"dict[str, {_annotation(protocol, values)}]")


def _collect(protocol: Protocol, given: Json, classes: dict[str, list[Json]]) -> None:
    """Finds the objects that have a `title`, each after those that it holds."""
    schema = protocol.resolve(given)
    inner = [field for _, field, _ in protocol.fields(schema)]
    for each in [*inner, *([schema["items"]] if "items" in schema else [])]:
        _collect(protocol, each, classes)
    if "title" in schema:
        classes.setdefault(schema["title"], []).append(schema)


def _is_added(title: str, field: str) -> bool:
    return title in POSITIONAL and field not in POSITIONAL[title].split()


def _results(protocol: Protocol) -> Iterator[str]:
    """Objects with one title share a class, which has the fields of them all."""
    classes: dict[str, list[Json]] = {}
    for method in (method for method in protocol.methods if method["name"] != "cancel"):
        result = protocol.resolve(method["result"]["schema"])
        if protocol.fields(result) and "title" not in result:
            raise GenerateError(f"the result of `{method['name']}` needs a `title`, for its class")
        _collect(protocol, result, classes)

    def fields_of(title: str) -> dict[str, str]:
        variants = [protocol.fields(schema) for schema in classes[title]]
        always = set.intersection(*({n for n, _, needed in each if needed} for each in variants))
        return {
            name: _annotation(protocol, field, name not in always or _is_added(title, name))
            for each in variants
            for name, field, _ in each
        }

    def write(title: str) -> Iterator[str]:
        if title in written:
            return
        written.add(title)
        base = classes[title][0].get("x-python-base")
        own = {n: t for n, t in fields_of(title).items() if not base or n not in fields_of(base)}
        for needed in re.findall(r"\w+", " ".join([base or "", *own.values()])):
            if needed in classes:
                yield from write(needed)
        yield f"@dataclass\nclass {title}({base}):" if base else f"@dataclass\nclass {title}:"
        # mypy does not see through `_added`, and would let no subclass add a required field.
        is_base = any(each[0].get("x-python-base") == title for each in classes.values())
        added = "field(default=None, kw_only=True)" if is_base else "_added()"
        for name in sorted(own, key=lambda name: _is_added(title, name)):
            default = f" = {added}" if _is_added(title, name) else ""
            yield f"    {name}: {own[name]}{default}"

    written: set[str] = set()
    for title in classes:
        yield from write(title)


def _plain_call(protocol: Protocol, method: Json) -> str:
    name, result = method["name"], protocol.resolve(method["result"]["schema"])
    # Each call borrows a connection, so none can be tied to one.
    params = [p for p in protocol.params(method) if p["name"] != "cleanup_on_disconnect"]
    if method.get("x-settings") or any(p["name"] in ("encoding", "stream") for p in params):
        raise GenerateError(
            f"`{name}` takes settings or moves bytes: write `def {name}` in {PACKAGE}/_methods/"
        )
    positional, keywords = ["link: Link"], []
    for param in params:
        is_path = named(param["schema"]) == "Path"
        annotation = "StrPath" if is_path else _annotation(protocol, param["schema"])
        if param.get("required"):
            positional.append(f"{param['name']}: {annotation}")
        else:
            keywords.append(f"{param['name']}: {annotation} | None = None")
    signature = ", ".join([*positional, "*", *keywords, "timeout: float | None = None"])
    kind = f"results.{result['title']}" if "title" in result else None
    call = f'yield from call(link, "{name}", given(locals()))'
    body = f"return load({kind}, ({call}))" if kind else call
    return f'def {name}({signature}) -> Plan[{kind}]:\n    """{method["summary"]}"""\n    {body}\n'


def _written_by_hand() -> dict[str, tuple[str, str]]:
    """The module and the parameters of each function in _methods/."""
    definition = re.compile(r"^def (\w+)\((.*?)\) ->", re.M | re.S)
    return {
        name: (path.stem, parameters)
        for path in Path(PACKAGE, "_methods").glob("*.py")
        if path.stem != "plain"
        for name, parameters in definition.findall(path.read_text(encoding="utf-8"))
    }


def _calls(protocol: Protocol, files: Files) -> None:
    by_hand = _written_by_hand()
    plain, of_client, of_sandbox = [PLAIN_HEAD], [], []
    for method in protocol.methods:
        name = method["name"].removeprefix("rpc.")
        if name in NOT_BOUND:
            continue
        if name in by_hand:
            module, parameters = by_hand[name]
        else:
            plain.append(_plain_call(protocol, method))
            module, parameters = "plain", plain[-1]
        forms = [(name, "method"), *[(f"{name}_stream", "stream")] * ("on_output" in parameters)]
        of_client += [f"    {left} = {form}({module}.{name})" for left, form in forms]
        if re.search(r"link: Link,\s+(/,\s+)?task_id: str(?! \|)", parameters):
            of_sandbox += [f"    {left} = task_{form}({module}.{name})" for left, form in forms]
    files.write(f"{PACKAGE}/_methods/plain.py", "\n".join(plain))
    files.fill(f"{PACKAGE}/client.py", "methods", of_client)
    files.fill(f"{PACKAGE}/sandbox.py", "methods", of_sandbox)


def _flag_row(flag: Json) -> str:
    others = [
        dashes + flag[key] for key, dashes in [("letter", "-"), ("alias", "--")] if key in flag
    ]
    return f'    "{flag["param"]}": ({READERS[flag["type"]]}, "{" ".join(others)}"),'


def generate(protocol: Protocol, files: Files) -> None:
    files.fill(f"{PACKAGE}/results.py", "results", _results(protocol))
    files.fill(f"{PACKAGE}/_flags.py", "flags", map(_flag_row, protocol.flags()))
    _calls(protocol, files)
