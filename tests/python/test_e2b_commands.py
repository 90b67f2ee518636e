"""Commands and terminals, through E2B's own SDK and by the Connect protocol itself."""

import asyncio
import base64
import hashlib
import json
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import (
    AsyncSandbox,
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    Sandbox,
    SandboxException,
    TimeoutException,
)

from harness import Gateway, wait_until

pytestmark = pytest.mark.usefixtures("e2b_key")

KEPT_PROCESSES = 256


@pytest.fixture(scope="module")
def box(e2b_key):
    with Sandbox.create(envs={"A": "sandbox", "B": "sandbox"}) as sandbox:
        yield sandbox


@pytest.fixture
def post(box, e2b_key, shared_gateways):
    """Sends a body to a procedure of the process service, and gives the open response."""
    with shared_gateways(False).http() as http:

        def send(procedure, body, kind="connect+json", **headers):
            ours = {"E2b-Sandbox-Id": box.sandbox_id, "X-Access-Token": e2b_key}
            ours |= {"Content-Type": f"application/{kind}"}
            ours |= {name.replace("_", "-"): value for name, value in headers.items()}
            return http.open("POST", f"/process.Process/{procedure}", body, ours)

        yield send


def envelope(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def messages(response):
    while head := response.read(5):
        yield json.loads(response.read(struct.unpack(">BI", head)[1]))


def pids(box):
    return [process.pid for process in box.commands.list()]


def read_until(handle, wanted):
    """A terminal's output, up to `wanted`."""
    seen = b""
    for _, _, data in handle:
        seen += data
        if wanted in seen:
            return seen
    raise AssertionError(seen)


def test_a_command_gives_its_output_as_it_comes_and_at_the_end(box):
    out, err = [], []
    result = box.commands.run("echo é☃; echo no >&2", on_stdout=out.append, on_stderr=err.append)
    assert (result.stdout, result.stderr, result.exit_code) == ("é☃\n", "no\n", 0)
    assert (out, err, result.error) == (["é☃\n"], ["no\n"], None)
    assert box.commands.run("").stdout == ""


@pytest.mark.parametrize(
    ("command", "params", "exit_code", "error"),
    [
        ("exit 3", {}, 3, "exit status 3"),
        ("no-such-program", {}, 127, "exit status 127"),
        ("kill -9 $$", {}, -1, "signal: killed"),
        ("true", {"shell": ["/no/such/shell"]}, 127, "exit status 127"),
    ],
)
def test_a_failure_is_the_sdks_exception(box, command, params, exit_code, error):
    with pytest.raises(CommandExitException) as caught:
        box.commands.run(command, **params)
    assert (caught.value.exit_code, caught.value.error) == (exit_code, error)


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, "user /home/user sandbox sandbox"),
        ({"envs": {"B": "a 'b'"}, "cwd": "/tmp"}, "user /tmp sandbox a 'b'"),
        ({"user": "root"}, "root /root sandbox sandbox"),
        ({"user": "user", "cwd": ".."}, "user /home sandbox sandbox"),
        ({"shell": ["/bin/sh", "-c"]}, "user /home/user sandbox sandbox"),
    ],
)
def test_a_command_has_its_user_folder_and_variables(box, params, expected):
    assert box.commands.run('echo "$(whoami) $PWD $A $B"', **params).stdout == f"{expected}\n"


def test_a_command_knows_its_sandbox(box):
    said = box.commands.run("echo $E2B_SANDBOX $E2B_SANDBOX_ID").stdout
    assert said == f"true {box.sandbox_id}\n"


def test_a_command_reads_the_profile_as_it_is_now(box):
    box.commands.run("echo 'export ADDED=later' >>~/.profile")
    assert box.commands.run("echo $ADDED").stdout == "later\n"


@pytest.mark.parametrize(
    ("params", "exception"),
    [
        ({"cwd": "/nowhere"}, InvalidArgumentException),
        ({"envs": {"A=B": "c"}}, InvalidArgumentException),
        ({"envs": {"A": "\0"}}, InvalidArgumentException),
        ({"user": "stranger"}, AuthenticationException),
    ],
)
def test_a_command_that_cannot_start_is_refused(box, params, exception):
    with pytest.raises(exception):
        box.commands.run("true", **params)


def test_a_timeout_ends_the_wait_and_the_process(box):
    handle = box.commands.run("sleep 100", background=True, timeout=1)
    with pytest.raises(TimeoutException):
        handle.wait()
    wait_until(lambda: handle.pid not in pids(box), "the process has ended")


def test_a_background_command_is_listed_by_its_real_pid_until_it_is_killed(box):
    command = "echo $$; sleep 100"
    handle = box.commands.run(command, background=True, envs={"C": "d"}, cwd="/tmp")
    assert int(next(iter(handle))[0]) == handle.pid
    (listed,) = box.commands.list()
    assert (listed.pid, listed.cmd, listed.args) == (handle.pid, "/bin/bash", ["-l", "-c", command])
    assert (listed.envs, listed.cwd, listed.tag) == ({"C": "d"}, "/tmp", None)
    assert handle.kill()
    assert pids(box) == []
    assert box.commands.run(f"kill -0 {handle.pid} || echo gone").stdout == "gone\n"
    assert not handle.kill()


def test_a_command_may_be_longer_than_an_argument_and_is_listed_cut(box):
    command = f"read; echo {'é' * 100_000} | wc -c"
    handle = box.commands.run(command, background=True, stdin=True)
    shown = box.commands.list()[0].args[-1]
    assert 500 < len(shown) < len(command) and command.startswith(shown)
    handle.send_stdin("\n")
    assert handle.wait().stdout == "200001\n"


def test_an_unknown_pid_is_not_found(box):
    assert not box.commands.kill(1)
    for action in (
        lambda: box.commands.connect(999_999),
        lambda: box.commands.send_stdin(999_999, "x"),
        lambda: box.commands.stream_input(999_999, ["x"]),
        lambda: box.commands.close_stdin(999_999),
        lambda: box.pty.resize(999_999, PtySize(rows=1, cols=1)),
    ):
        with pytest.raises(NotFoundException):
            action()


def test_input_arrives_whole_and_in_order(box):
    pieces = [bytes(range(256)) * 8000, b"", b"a", *(b"%d" % n for n in range(300)), b"z" * 999_999]
    handle = box.commands.run("sha256sum", background=True, stdin=True)
    handle.send_stdin(pieces[0])
    box.commands.stream_input(handle.pid, pieces[1:])
    handle.close_stdin()
    assert handle.wait().stdout.split()[0] == hashlib.sha256(b"".join(pieces)).hexdigest()


def test_a_command_without_stdin_reads_nothing_and_takes_nothing(box):
    assert box.commands.run("cat").stdout == ""
    handle = box.commands.run("sleep 100", background=True)
    with pytest.raises(SandboxException, match="stdin is not enabled"):
        handle.send_stdin("x")
    handle.close_stdin()
    assert handle.kill()


def test_no_output_of_a_flood_is_lost(box):
    result = box.commands.run("seq 2000000 >&2 & seq 2000000; wait")
    expected = "".join(f"{n}\n" for n in range(1, 2_000_001))
    assert (result.stdout == expected, result.stderr == expected) == (True, True)


def test_a_client_that_does_not_read_holds_up_only_its_own_command(box):
    handle = box.commands.run("exec head -c 100M /dev/zero", background=True, retain_output=False)
    written = []

    def stands_still():
        written.append(box.commands.run(f"grep wchar /proc/{handle.pid}/io").stdout)
        return len(written) > 5 and len(set(written[-5:])) == 1

    wait_until(stands_still, "the command waits")
    assert int(written[-1].split()[1]) < 50 << 20
    assert sum(len(out) for out, _, _ in handle) == 100 << 20


def test_a_handle_that_never_reads_fails_in_the_end_and_its_command_goes_on(daemon, box):
    with Gateway(daemon, "--timeout", "1") as gateway:
        mine = Sandbox.connect(box.sandbox_id, sandbox_url=gateway.url)
        handle = mine.commands.run("head -c 100M /dev/zero; touch finished", background=True)
        wait_until(lambda: box.files.exists("finished"), "the command has finished")
        with pytest.raises(Exception, match=r"(?i)reset|closed|body|read"):
            handle.wait()


def test_commands_in_a_row_and_side_by_side_run_out_of_nothing(box):
    with ThreadPoolExecutor(8) as pool:
        numbers = range(KEPT_PROCESSES + 50)
        outputs = pool.map(lambda n: box.commands.run(f"echo {n}").stdout, numbers)
        assert [int(output) for output in outputs] == list(numbers)


def test_a_command_outlives_the_gateway_and_goes_on_where_it_was(daemon, box):
    with Gateway(daemon) as gateway:
        mine = Sandbox.connect(box.sandbox_id, sandbox_url=gateway.url)
        handle = mine.commands.run("echo one; read; echo two; exit 4", background=True, stdin=True)
        events = iter(handle)
        assert next(events)[0] == "one\n"
        gateway.kill()
        with pytest.raises(SandboxException):
            next(events)
    box.commands.send_stdin(handle.pid, "\n")
    with pytest.raises(CommandExitException) as caught:
        box.commands.connect(handle.pid).wait()
    assert (caught.value.stdout, caught.value.exit_code) == ("two\n", 4)


def test_a_command_survives_a_pause_and_ends_with_its_sandbox():
    box = Sandbox.create()
    handle = box.commands.run("sleep 100", background=True)
    assert box.is_running()
    box.pause()
    assert not box.is_running()
    with pytest.raises(TimeoutException):
        handle.wait()
    box.connect()
    handle = box.commands.connect(handle.pid)
    box.kill()
    assert not box.is_running()
    for action in (handle.wait, box.commands.list, lambda: box.files.read("x")):
        with pytest.raises(TimeoutException):
            action()


def test_a_terminal_takes_input_and_a_new_size_and_a_new_connection(box):
    terminal = box.pty.create(PtySize(rows=20, cols=90), cwd="/tmp", envs={"C": "d"})
    box.pty.send_stdin(terminal.pid, b"echo $C $PWD $TERM $(stty size)\n")
    read_until(terminal, b"d /tmp xterm-256color 20 90")
    terminal.disconnect()
    again = box.pty.connect(terminal.pid)
    box.pty.resize(terminal.pid, PtySize(rows=30, cols=100))
    with pytest.raises(SandboxException, match="pty"):
        box.commands.send_stdin(terminal.pid, "x")
    box.pty.stream_input(terminal.pid, ["stty size\n", "exit\n"])
    seen = []
    assert again.wait(on_pty=seen.append).exit_code == 0
    assert b"30 100" in b"".join(seen)
    assert not box.pty.kill(terminal.pid)
    assert box.pty.kill(box.pty.create(PtySize(rows=1, cols=1)).pid)


def test_the_async_sdk_runs_commands_and_terminals(box):
    async def main():
        mine = await AsyncSandbox.connect(box.sandbox_id)
        results = await asyncio.gather(*(mine.commands.run(f"echo {n}") for n in range(20)))
        assert [int(result.stdout) for result in results] == list(range(20))
        cat = await mine.commands.run("cat", background=True, stdin=True)
        await cat.send_stdin("text")
        await cat.close_stdin()
        assert (await cat.wait()).stdout == "text"
        with pytest.raises(TimeoutException):
            await mine.commands.run("sleep 100", timeout=0.3)
        seen = []
        terminal = await mine.pty.create(PtySize(rows=5, cols=50), on_data=seen.append)
        await mine.pty.send_stdin(terminal.pid, b"stty size; exit\n")
        await terminal.wait()
        assert b"5 50" in b"".join(seen)

    asyncio.run(main())


def test_a_silent_stream_is_kept_alive_and_a_process_is_found_by_its_tag(box, post):
    start = {"process": {"cmd": "sleep", "args": ["100"]}, "tag": "mine", "unknown": [1]}
    events = messages(post("Start", envelope(start), Keepalive_Ping_Interval="1"))
    pid = next(events)["event"]["start"]["pid"]
    assert next(events) == {"event": {"keepalive": {}}}
    assert (pid, "mine") in [(each.pid, each.tag) for each in box.commands.list()]
    assert box.commands.kill(pid)
    assert [next(iter(event.get("event", {"last": 0}))) for event in events][-2:] == ["end", "last"]


def test_every_spelling_of_a_message_is_taken(box, post):
    handle = box.commands.run("od -An -tx1", background=True, stdin=True)
    data = base64.urlsafe_b64encode(b"\xfb\xff").decode().rstrip("=")
    message = {"process": {"pid": str(handle.pid), "tag": None}, "input": {"stdin": data}}
    assert json.load(post("SendInput", message, "json; charset=utf-8")) == {}
    handle.close_stdin()
    assert handle.wait().stdout == " fb ff\n"


@pytest.mark.parametrize(
    ("procedure", "body", "headers", "status", "code"),
    [
        ("List", b"{", {}, 400, "invalid_argument"),
        ("List", b" " * (17 << 20), {}, 400, "invalid_argument"),
        ("List", b"", {"kind": "proto"}, 415, 415),
        ("List", b"{}", {"Content_Encoding": "br"}, 501, "unimplemented"),
        ("List", b"{}", {"Connect_Timeout_Ms": "-1"}, 400, "invalid_argument"),
        ("List", b"{}", {"Authorization": "Basic ?"}, 400, "invalid_argument"),
        ("List", b"{}", {"X_Access_Token": "e2b_" + "0" * 40}, 401, 401),
        ("CloseStdin", {}, {}, 400, "invalid_argument"),
        ("CloseStdin", {"process": {"pid": -1}}, {}, 400, "invalid_argument"),
        ("CloseStdin", {"process": {"tag": "none"}}, {}, 404, "not_found"),
        ("SendSignal", {"process": {"pid": 5}, "signal": 2}, {}, 501, "unimplemented"),
        ("Unknown", {}, {}, 501, 501),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_call_is_refused_with_its_code(post, procedure, body, headers, status, code):
    response = post(procedure, body, **{"kind": "json"} | headers)
    assert (response.status, json.load(response)["code"]) == (status, code)


@pytest.mark.parametrize(
    "body",
    [b"", envelope({})[:-1], envelope({}) * 2, b"\1" + envelope({})[1:], envelope({"process": {}})],
)
def test_a_bad_stream_ends_with_its_error(post, body):
    (last,) = messages(post("Start", body))
    assert last["error"]["code"] == "invalid_argument"
