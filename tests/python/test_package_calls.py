"""The Python package's methods, blocking and awaited."""

import asyncio
import dataclasses
import hashlib
import inspect
import io
import json
import pickle
import random
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ROOT, wait_until
from sandboxd import AsyncSandbox, Client, Sandbox, SandboxError, errors, results

DOCUMENT = json.loads((ROOT / "protocol/openrpc.json").read_text())
# The package does these by itself, from the arguments' types and the way that it is called.
IMPLIED = {"stream", "stream_input", "request", "cleanup_on_disconnect"}
TAKES_BYTES_AS_THEY_ARE = {"write_file", "spawn", "input", "apply_patch"}


def resolve(item):
    while "$ref" in item:
        _, _, section, name = item["$ref"].split("/")
        item = DOCUMENT["components"][section][name]
    return item


def is_running(sandbox, command):
    return sandbox.exec(["pgrep", "-fx", command]).exit_code == 0


@pytest.mark.parametrize("method", DOCUMENT["methods"], ids=lambda method: method["name"])
def test_each_method_has_the_protocols_parameters_and_fields(method):
    name = method["name"].removeprefix("rpc.")
    if name == "cancel":
        assert not hasattr(Client, name)
        return
    function = getattr(Client, name)
    taken = inspect.signature(function).parameters
    wanted = {resolve(param)["name"] for param in method["params"]} - IMPLIED
    if name in TAKES_BYTES_AS_THEY_ARE:
        wanted.remove("encoding")
    assert "settings" in taken or wanted <= set(taken)

    kind = function.__annotations__["return"].__args__[-1]
    fields = set(resolve(method["result"]["schema"]).get("properties", []))
    if fields:
        assert fields <= {field.name for field in dataclasses.fields(kind)}


def test_each_kind_of_error_has_a_class_that_can_be_pickled():
    for kind in DOCUMENT["components"]["errors"]:
        error = errors.from_answer(
            {"message": "m", "code": 1, "data": {"kind": kind, "param": "p"}}
        )
        copy = pickle.loads(pickle.dumps(error))
        assert type(copy) is not SandboxError
        assert (copy.kind, copy.param, str(copy)) == (kind, "p", "m")


def test_what_a_newer_daemon_adds_is_borne():
    assert results.load(results.Removal, {"removed": True, "new": 1}).removed
    assert errors.from_answer({"message": "", "code": 1, "data": {"kind": "new"}}).kind == "new"


def test_results_are_typed_all_the_way_down(sandbox):
    sandbox.make_link("tree/link", "target")

    assert sandbox.exec(["true"]).usage.max_rss > 0
    assert sandbox.list_dir("tree").entries[0].target == "target"
    assert sandbox.inspect().usage.pids > 0
    assert Client().status().engine.available


def test_an_error_has_its_kind_and_fields(sandbox):
    with pytest.raises(errors.FileError) as caught:
        sandbox.read_file("/nope")
    assert (caught.value.kind, caught.value.errno, caught.value.path) == (
        "file_error",
        "ENOENT",
        "/nope",
    )

    with pytest.raises(errors.InvalidParamsError, match="netwrok"):
        Sandbox(netwrok="none")
    with pytest.raises(errors.TooLargeError):
        sandbox.exec("#" * (33 << 20))


@pytest.mark.parametrize("wrap", [bytes, io.BytesIO, lambda data: iter([data[:7], b"", data[7:]])])
@pytest.mark.parametrize("size", [0, 10, 40 << 20])
def test_bytes_of_any_size_go_in_and_come_out(sandbox, wrap, size):
    data = random.Random(size).randbytes(size)

    assert sandbox.write_file("data", wrap(data)).size == size
    assert sandbox.read_file("data", encoding="base64").content == data
    assert (
        sandbox.exec("sha256sum", stdin=wrap(data)).stdout[:64] == hashlib.sha256(data).hexdigest()
    )


def test_large_text_keeps_its_characters(sandbox):
    text = "€\0😀" * 500_000
    sandbox.write_file("text", text)

    assert sandbox.read_file("text").content == text


def test_input_that_the_command_does_not_read_is_no_error(sandbox):
    assert sandbox.exec("head -c 3", stdin=iter(lambda: b"x" * 65536, None)).stdout == "xxx"
    assert sandbox.exec("echo next").stdout == "next\n"


def test_a_source_that_fails_leaves_the_old_content(sandbox):
    def pieces():
        yield b"x" * (4 << 20)
        raise ZeroDivisionError

    sandbox.write_file("kept", "old")
    with pytest.raises(ZeroDivisionError):
        sandbox.write_file("kept", pieces())

    assert sandbox.read_file("kept").content == "old"


def test_output_comes_by_callback_or_by_iterator(sandbox):
    seen = []
    sandbox.exec(r"printf '\xff' >&2", encoding="base64", on_output=lambda *each: seen.append(each))
    assert seen == [("stderr", b"\xff")]

    output = sandbox.exec_stream("echo one; until [ -e go ]; do sleep 0.02; done; exit 3")
    assert next(output) == ("stdout", "one\n")
    sandbox.write_file("go", "")
    assert (list(output), output.result.exit_code) == ([], 3)


def test_a_stream_holds_little_and_to_leave_it_kills_the_command(sandbox):
    tracemalloc.start()
    size = 0
    for _, data in sandbox.exec_stream(["yes", "flood"]):
        if (size := size + len(data)) > 30 << 20:
            break
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 4 << 20
    wait_until(lambda: not is_running(sandbox, "yes flood"), "it is killed")


def test_a_process_can_be_talked_to(sandbox):
    process = sandbox.spawn(["tr", "a", "b"], stream_input=True)
    sandbox.input(process, b"a" * 500_000, eof=True)

    assert sandbox.follow(process).stdout == "b" * 500_000


def test_threads_share_a_sandbox(sandbox):
    with ThreadPoolExecutor(24) as pool:
        codes = pool.map(lambda code: sandbox.exec(f"exit {code}").exit_code, range(200))

    assert list(codes) == list(range(200))


def test_ctrl_c_cancels_the_call_and_spares_the_sandbox():
    script = """
import sandboxd
with sandboxd.Sandbox() as box:
    try:
        box.exec("echo; exec sleep 321", on_output=lambda *_: print("up", flush=True))
    except KeyboardInterrupt:
        print(box.exec("while pgrep -fx 'sleep 321' >/dev/null; do sleep 0.02; done").exit_code)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as program:
        assert program.stdout.readline() == b"up\n"
        program.send_signal(signal.SIGINT)
        assert program.stdout.read() == b"0\n"


@pytest.mark.asyncio
async def test_tasks_share_a_sandbox_and_a_cancel_kills_only_its_own_command(sandbox):
    box = await AsyncSandbox.attach(sandbox.task_id)
    started = asyncio.Event()
    doomed = asyncio.create_task(
        box.exec("echo; exec sleep 322", on_output=lambda *_: started.set())
    )
    others = asyncio.gather(*(box.exec("cat", stdin=str(number)) for number in range(50)))

    await started.wait()
    doomed.cancel()

    assert [result.stdout for result in await others] == [str(number) for number in range(50)]
    with pytest.raises(asyncio.CancelledError):
        await doomed
    wait_until(lambda: not is_running(sandbox, "sleep 322"), "it is killed")


@pytest.mark.asyncio
async def test_streams_go_both_ways_at_once_on_a_loop(tasks):
    data = random.Random(2).randbytes(8 << 20)

    async with AsyncSandbox() as box, box.exec_stream("cat", stdin=data, encoding="base64") as echo:
        assert b"".join([piece.data async for piece in echo]) == data

    assert echo.result.stdout_bytes == len(data)
    assert box.task_id not in tasks()
