"""The OpenRPC document and the daemon agree."""

import pytest
from jsonschema import Draft7Validator

from harness import BASE_IMAGE, ROOT, refused
from harness.images import archive
from harness.schema import COMPONENTS, DOCUMENT, METHODS, parameters, validator

# Valid values, for parameters whose schema alone does not lead to one.
EXAMPLES = {
    "argv": ["true"],
    "command": "true",
    "count": 0,
    "cursor": None,  # only the daemon can make one
    "host_port": 0,
    "repo": "/nowhere",
    "signal": "TERM",
    "size": 0,
    "dockerfile_dir": str(ROOT / "tests/e2e/protocol/buildable"),
    "image": BASE_IMAGE,
    "memory": "1g",
    "disk": "1g",
    "shm_size": "64m",
    "mode": "644",
    "network": "none",
    "on_idle": "remove",
    "on_ttl": "remove",
    "pids": 100,
    "platform": None,  # it depends on the host
    "ready_command": "true",
    "gpus": 0,
    "group": None,  # `prewarm` refuses one
    "profile": "standard",
    "tty": {"rows": 24, "cols": 80},
    "until": "exit",
    "workdir": "/workspace",
}
GUESSES = [False, 30, [], {}, "name", "utf-8", "never", "disk", "reuse"]


def example(descriptor):
    fits = validator(descriptor["schema"]).is_valid
    values = [EXAMPLES[descriptor["name"]]] if descriptor["name"] in EXAMPLES else GUESSES
    return next(value for value in values if value is None or fits(value))


def harmless(method, box, name):
    """The least that `method` needs beside `name`. It leaves nothing and changes nothing."""
    params = {n: example(p) for n, p in parameters(METHODS[method]).items() if p.get("required")}
    if method == "create":
        params["task_id"] = box.task_id
    if method in ("exec", "spawn") and name != "argv":
        params["command"] = "true"
    if method == "create_key" and name != "task_id":
        params |= {"caller": "name", "expires_in": 1}
    if method in ("watch", "open_watch"):
        params["path"] = "/nowhere"
    if (method, name) == ("list_dir", "depth"):
        params["recursive"] = True
    if method == "run_code":
        params["context"] = name
    if method == "build":
        files = dict.fromkeys(("Dockerfile", "name"), "FROM scratch AS name\nCOPY name /")
        params["content"] = archive(files).decode()
        params |= {} if name == "encoding" else {"encoding": "utf-8"}
    if method == "prewarm":
        params["count"] = 0
    if method in ("write_file", "write_archive"):
        params["content"] = ""
    if method in ("input", "resize"):
        by_name = name in ("task_id", "process")
        params |= {"task_id": "name", "process": "name"} if by_name else {"request": 30}
    if method == "input" and name != "size":
        params["data"] = ""
    return params


def test_discover_returns_the_document_in_the_repository(client):
    assert client.call("rpc.discover") == DOCUMENT


def test_the_document_has_the_version_of_the_daemon(client):
    assert DOCUMENT["info"]["version"] == client.call("status")["version"]


def test_every_schema_in_the_document_is_valid():
    for schema in COMPONENTS["schemas"].values():
        Draft7Validator.check_schema(schema)
    for method in METHODS.values():
        for descriptor in [*parameters(method).values(), method["result"]]:
            Draft7Validator.check_schema(descriptor["schema"])


def test_create_takes_every_setting_that_a_sandbox_reports(box):
    assert box.call("inspect")["settings"].keys() <= parameters(METHODS["create"]).keys()


@pytest.mark.parametrize("method", METHODS)
def test_a_method_accepts_each_parameter_that_it_declares(box, method):
    for name, descriptor in parameters(METHODS[method]).items():
        params = {name: example(descriptor)} | harmless(method, box, name)
        error = box.client.start(method, **params).outcome().get("error")
        kind = error and error["data"]["kind"]
        assert kind not in ("invalid_params", "method_not_found", "internal"), (name, error)


@pytest.mark.parametrize("method", METHODS)
def test_a_method_refuses_each_parameter_that_it_does_not_declare(box, method):
    others = {n: p for other in METHODS.values() for n, p in parameters(other).items()}
    values = {name: example(descriptor) for name, descriptor in others.items()} | {
        "netwrok": "none"
    }
    for name in values.keys() - parameters(METHODS[method]).keys():
        with refused("invalid_params", name, param=name):
            box.client.call(method, **harmless(method, box, name), **{name: values[name]})


@pytest.mark.parametrize("method", METHODS)
def test_a_parameter_of_the_wrong_type_is_named(box, method):
    # A wrong `size` also closes the connection, as test_raw.py shows.
    for name in parameters(METHODS[method]).keys() - {"size"}:
        for wrong in ([[]], {"a": []}):
            with refused("invalid_params", param=name):
                box.client.call(method, **harmless(method, box, name) | {name: wrong})


@pytest.mark.parametrize(
    ("method", "name"),
    [(m, name) for m in METHODS for name, p in parameters(METHODS[m]).items() if p.get("required")],
)
def test_a_required_parameter_that_is_missing_is_named(box, method, name):
    params = harmless(method, box, name)
    del params[name]
    with refused("invalid_params", param=name):
        box.client.call(method, **params)
