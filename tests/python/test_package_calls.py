"""The Python package's methods, blocking and awaited."""

import asyncio
import contextlib
import dataclasses
import hashlib
import inspect
import io
import json
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ROOT, wait_until
from harness.waiting import PATIENCE
from sandboxd import AsyncSandbox, Client, Sandbox, SandboxError, errors, results

DOCUMENT = json.loads((ROOT / "protocol/openrpc.json").read_text())
# The package does these by itself, from the arguments' types and the way that it is called.
IMPLIED = {"stream", "stream_input", "request", "size", "cleanup_on_disconnect"}
FOR_GATEWAYS = {"relayed"}
TAKES_BYTES_AS_THEY_ARE = {"write_file", "spawn", "input", "apply_patch"}
TAKES_BYTES_AS_THEY_ARE |= {"write_archive", "read_archive", "connect"}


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
    wanted = {resolve(param)["name"] for param in method["params"]} - IMPLIED - FOR_GATEWAYS
    if name in TAKES_BYTES_AS_THEY_ARE:
        wanted.remove("encoding")
    if name == "build":
        wanted = wanted - {"content", "encoding"} | {"folder"}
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


@pytest.fixture(params=["buffered", "raw", "text", "generator"])
def stalled(request):
    """A source that gives one line, and then nothing until the test is over."""
    reading, writing = os.pipe()
    os.write(writing, b"hi\n")
    mode, buffering = {"raw": ("rb", 0), "text": ("r", -1)}.get(request.param, ("rb", -1))
    ran_out = threading.Event()

    def give_up():
        ran_out.set()
        writer.close()

    with open(reading, mode, buffering) as reader, open(writing, "wb") as writer:
        timer = threading.Timer(PATIENCE, give_up)
        timer.start()
        yield (line for line in reader) if request.param == "generator" else reader
        timer.cancel()
    assert not ran_out.is_set(), "the call waited for its source"


def test_input_goes_as_it_comes_and_the_call_ends_with_its_command(sandbox, stalled):
    assert sandbox.exec("head -1", stdin=stalled).stdout == "hi\n"


def test_a_stalled_source_does_not_hold_up_a_timeout(sandbox, stalled):
    with pytest.raises(errors.DeadlineExceededError):
        sandbox.write_file("stalled", stalled, timeout=0.2)


@pytest.mark.asyncio
@pytest.mark.parametrize("method", ["exec", "input"])
async def test_a_stalled_source_does_not_hold_up_the_loop(sandbox, stalled, method):
    box = await AsyncSandbox.attach(sandbox.task_id)
    if method == "exec":
        echoed = asyncio.Event()
        call = asyncio.create_task(
            box.exec("cat", stdin=stalled, on_output=lambda *_: echoed.set())
        )
        await echoed.wait()
    else:
        process = await box.spawn("head -1", stream_input=True)
        call = asyncio.create_task(box.input(process, stalled))
        assert (await box.follow(process)).stdout == "hi\n"

    assert call.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await call


def test_a_generator_can_wait_for_the_answer_to_its_last_piece(sandbox):
    answers = threading.Semaphore(0)

    def questions():
        for question in "abc":
            yield question
            assert answers.acquire(timeout=PATIENCE)

    result = sandbox.exec("cat", stdin=questions(), on_output=lambda *_: answers.release())

    assert result.stdout_bytes == 3


def test_a_pipe_gives_what_it_has_buffered_and_is_left_alone_after_the_call(sandbox):
    reading, writing = os.pipe()
    with open(reading, "rb") as reader, open(writing, "wb", 0) as writer:
        writer.write(b"before\nduring\n")
        assert reader.readline() == b"before\n"

        assert sandbox.exec("head -1", stdin=reader).stdout == "during\n"

        writer.write(b"after\n")
        assert reader.readline() == b"after\n"
        assert os.get_blocking(reading)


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


def test_a_stream_that_is_held_goes_on_until_its_block_ends(sandbox):
    with sandbox.exec_stream(["yes", "held"]) as output:
        for _ in output:
            break
        assert is_running(sandbox, "yes held")
        assert next(output).data

    wait_until(lambda: not is_running(sandbox, "yes held"), "it is killed")


def test_a_process_can_be_talked_to(sandbox):
    process = sandbox.spawn(["tr", "a", "b"], stream_input=True)
    sandbox.input(process, b"a" * 500_000, eof=True)

    assert sandbox.follow(process).stdout == "b" * 500_000


def test_follow_can_return_as_soon_as_there_is_output(sandbox):
    process = sandbox.spawn(["cat"], stream_input=True)
    sandbox.input(process, "one\n")

    first = sandbox.follow(process, until="output", timeout=0)
    sandbox.input(process, "two\n", eof=True)

    assert (first.stdout, first.running) == ("one\n", True)
    assert sandbox.follow(process, cursor=first.cursor).stdout == "two\n"


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (io.BytesIO, TypeError),
        (lambda: iter("ab"), TypeError),
        (lambda: bytes(33 << 20), errors.TooLargeError),
    ],
)
def test_a_stdin_that_spawn_cannot_take_points_to_input(sandbox, make, error):
    with pytest.raises(error, match=r"stream_input=True.*input\(\)"):
        sandbox.spawn("cat", stdin=make())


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
