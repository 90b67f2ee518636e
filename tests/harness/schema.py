"""Checks what the daemon sends against protocol/openrpc.json."""

import json
from functools import cache
from typing import Any

from jsonschema import Draft7Validator
from jsonschema.exceptions import best_match

from harness.programs import ROOT

DOCUMENT = json.loads((ROOT / "protocol/openrpc.json").read_text())
COMPONENTS = DOCUMENT["components"]
METHODS = {method["name"]: method for method in DOCUMENT["methods"]}
NOTIFICATIONS = {method["name"]: method for method in DOCUMENT["x-notifications"]}

BYTES = {"$ref": "#/components/schemas/Bytes"}


def parameters(method: dict[str, Any]) -> dict[str, Any]:
    """A method's content descriptors by name, with references followed."""
    shared = COMPONENTS["contentDescriptors"]
    found = (shared[p["$ref"].split("/")[-1]] if "$ref" in p else p for p in method["params"])
    return {descriptor["name"]: descriptor for descriptor in found}


def validator(schema: dict[str, Any]) -> Draft7Validator:
    return Draft7Validator({"allOf": [schema], "components": COMPONENTS})


@cache
def _result_validator(method: str) -> Draft7Validator:
    return validator(METHODS[method]["result"]["schema"])


@cache
def _error_validator(kind: str) -> Draft7Validator:
    known = COMPONENTS["errors"][kind]
    data = {
        "allOf": [{"$ref": "#/components/schemas/ErrorData"}],
        "required": known.get("x-required", []),
    }
    properties = {
        "code": {"const": known["code"]},
        "message": {"type": "string", "pattern": r"\A[^\n]+\Z"},
        "data": data,
    }
    return validator(_closed_object(properties))


@cache
def _notification_validator(method: str) -> Draft7Validator:
    declared = parameters(NOTIFICATIONS[method])
    required = [name for name, p in declared.items() if p.get("required")]
    schemas = {name: p["schema"] for name, p in declared.items()}
    return validator(_closed_object(schemas) | {"required": required})


def _closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _require(holds: bool, fault: str, value: Any) -> None:
    if not holds:
        raise AssertionError(f"the daemon broke the protocol: {fault}, in {value!r:.2000}")


def _validate(checker: Draft7Validator, value: Any) -> None:
    if error := best_match(checker.iter_errors(value)):
        _require(False, f"at {error.json_path}, {error.message:.300}", value)


def _check_result(request: dict[str, Any], result: Any) -> None:
    method = request["method"]
    _require(method in METHODS, f"{method} is not in the document", result)
    _validate(_result_validator(method), result)
    streamed = bool((request.get("params") or {}).get("stream"))
    for name, schema in METHODS[method]["result"]["schema"].get("properties", {}).items():
        if schema == BYTES:
            _require((name in result) != streamed, f"{name} goes against `stream`", result)


def check_answer(request: dict[str, Any] | None, answer: dict[str, Any]) -> None:
    """`request` is the call in flight that has the answer's id, if there is one."""
    outcome = "error" if "error" in answer else "result"
    _require(answer.keys() == {"jsonrpc", "id", outcome}, "wrong members", answer)
    _require(answer["jsonrpc"] == "2.0", "wrong version", answer)
    if outcome == "error":
        _require(request is not None or answer["id"] is None, "no such call is in flight", answer)
        kind = answer["error"].get("data", {}).get("kind")
        _require(kind in COMPONENTS["errors"], "unknown kind", answer)
        _validate(_error_validator(kind), answer["error"])
    elif request is None:
        _require(False, "no such call is in flight", answer)
    else:
        _check_result(request, answer["result"])


def check_notification(request: dict[str, Any] | None, message: dict[str, Any]) -> None:
    """`request` is the call in flight that the notification names, if there is one."""
    _require(message.keys() == {"jsonrpc", "method", "params"}, "wrong members", message)
    _require(message["jsonrpc"] == "2.0", "wrong version", message)
    _require(message["method"] in NOTIFICATIONS, "unknown notification", message)
    _validate(_notification_validator(message["method"]), message["params"])
    streaming = request is not None and bool(
        request["params"].get("stream") or METHODS[request["method"]].get("x-streams")
    )
    _require(streaming, "no such call is streaming", message)
    if request is not None and message["method"] == "output":
        carrier = "size" if request["params"].get("encoding") == "raw" else "data"
        found = message["params"].keys() & {"size", "data"}
        _require(found == {carrier}, f"this call's output needs `{carrier}` alone", message)
