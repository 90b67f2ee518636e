"""Python, run as a notebook runs it."""

import base64
import json
import random
import secrets

import pytest

from harness import Box, refused, wait_until
from harness.cells import VALUES

CONTEXTS_PER_SANDBOX = 32
MAX_RESULTS = 1000
# Sends the guest what the interpreter would not.
FORGE = """
import os, struct
def field(tag, value=b""):
    return struct.pack("<HI", tag, len(value)) + value
def result(kind, content):
    return field(107, field(51, field(52, kind + b"\\0") + field(110, content)))
def forge(data):
    os.write(display.__globals__["guest"].fd, data)
"""


class Context:
    def __init__(self, box, name=None):
        self.box, self.name = box, name or secrets.token_hex(4)

    def start(self, code, **params):
        params |= {"task_id": self.box.task_id, "context": self.name, "code": code}
        return self.box.client.start("run_code", **params)

    def running(self, code, **params):
        return self.start(f"print('running')\n{code}", stream=True, **params).wait_for(b"running")

    def __call__(self, code, **params):
        return self.start(code, **params).result()

    def value(self, code, **params):
        result = self(code, **params)
        assert result["error"] is None, result
        return result["results"][result["main_result"]]["text/plain"]


@pytest.fixture
def run(box):
    """The default context, which the tests that leave it whole share."""
    return Context(box, "default")


@pytest.fixture
def fresh(box):
    context = Context(box)
    yield context
    box.client.start("remove_context", task_id=box.task_id, context=context.name).outcome()


def test_names_last_in_their_own_context(box, fresh):
    assert "run_code" in box.client.call("status")["features"]
    first = fresh("x = 6")
    assert (first["results"], first["error"], first["restarted"]) == ([], None, False)
    second = fresh("print('hi'); x * 7")
    assert (second["stdout"], second["results"]) == ("hi\n", [{"text/plain": "42"}])
    assert [first["execution_count"], second["execution_count"]] == [1, 2]
    assert fresh("")["execution_count"] == 2
    assert box.call("run_code", code="x")["error"]["name"] == "NameError"


def test_each_cell_has_its_value(run):
    for code, value in VALUES:
        result = run(code)
        assert result["error"] is None, (code, result)
        assert result["results"] == ([{"text/plain": value}] if value else []), code


def test_objects_give_their_own_formats(run):
    result = run("""
class Rich:
    def __repr__(self): return "rich"
    def _repr_html_(self): return "<b>", {"meta": 1}
    def _repr_png_(self): return b"\\x89PNG\\0"
    def _repr_json_(self): return {"a": [1, None]}
    def _repr_svg_(self): return None
    def _repr_latex_(self): return 1 / 0
    def _repr_mimebundle_(self, include, exclude): return {"text/csv": "a,b"}
display(1, Rich)
display({"text/markdown": "# a"}, raw=True)
Rich()""")
    assert result["results"] == [
        {"text/plain": "1"},
        {"text/plain": "<class '__main__.Rich'>"},
        {"text/markdown": "# a"},
        {
            "text/plain": "rich",
            "text/html": "<b>",
            "image/png": base64.b64encode(b"\x89PNG\0").decode(),
            "application/json": {"a": [1, None]},
            "text/csv": "a,b",
        },
    ]
    assert result["main_result"] == 3
    assert "ZeroDivisionError" in result["stderr"]


def test_the_output_of_children_and_of_c_is_kept(run):
    result = run("""
import ctypes, os, sys
print("é", flush=True)
os.system("echo child; echo bad >&2")
ctypes.CDLL(None).printf(b"c \\xff\\n")
!echo magic
if not os.fork():
    sys.exit()
os.wait()
print("end", end="")""")
    assert (result["stdout"], result["stderr"]) == ("é\nchild\nc \ufffd\nmagic\nend", "bad\n")


def test_a_traceback_has_the_source_of_earlier_cells(fresh):
    fresh("def f():\n    return 1 / 0")
    error = fresh("kept = 1\nf()")["error"]
    assert (error["name"], error["value"]) == ("ZeroDivisionError", "division by zero")
    assert '"<cell 1>", line 2, in f\n    return 1 / 0\n' in error["traceback"]
    assert "<sandboxd>" not in error["traceback"]
    assert fresh.value("kept") == "1"


@pytest.mark.parametrize(
    ("code", "name"),
    [("1 +", "SyntaxError"), ("exit(3)", "SystemExit"), ("def f(): f()\nf()", "RecursionError")],
)
def test_an_error_keeps_the_interpreter(run, code, name):
    assert run(code)["error"]["name"] == name
    assert not run("")["restarted"]


def test_output_and_results_stream(run, box):
    wait, release = box.gate()
    code = f"import os; print('a'); display(1); os.system({wait!r}); 2"
    call = run.start(code, stream=True, stream_results=True).wait_for(b"a\n")
    box.client.wait(lambda: bool(call.notes))
    release()
    assert call.result()["results"] == []
    assert [(note["data"]["text/plain"], note["main"]) for note in call.notes] == [
        ("1", False),
        ("2", True),
    ]
    assert run("3", stream=True)["results"] == [{"text/plain": "3"}]


def test_env_is_for_one_call_and_an_update_reaches_a_running_interpreter(new_box):
    run = Context(new_box(env={"A": "1", "B": "1", "C": "1"}))
    look = "import os; ''.join(os.getenv(name, '-') for name in 'ABCD')"
    assert run.value(look, env={"A": "2", "D": "2"}) == "'2112'"
    run("os.environ['C'] = '3'")
    assert run.value(look) == "'113-'"
    assert run.value("'HTTP_PROXY' in os.environ") == "False"
    run.box.call("update", allow_hosts=["example.org"])
    assert run.value("'HTTP_PROXY' in os.environ") == "True"
    assert run.value(look) == "'113-'"


def test_each_user_has_their_own_contexts(container):
    run = Context(container)
    run("mine = 1")
    code = "import os; os.getuid(), 'mine' in dir()"
    assert run.value(code, user="12345") == "(12345, False)"


@pytest.mark.parametrize(
    "code",
    ["while True: pass", "time.sleep(300)", "await asyncio.sleep(300)", "os.system('sleep 300')"],
)
def test_a_timeout_interrupts_and_keeps_the_names(run, code):
    run("import asyncio, os, time; kept = 1")
    assert run(code, timeout=0.2)["error"]["name"] == "TimeoutError"
    after = run("kept")
    assert (after["error"], after["restarted"]) == (None, False)


def test_a_cancel_interrupts_and_shows_where(run):
    call = run.running("while True: pass")
    call.cancel()
    error = call.result()["error"]
    assert error["name"] == "KeyboardInterrupt"
    assert "<cell " in error["traceback"]


def test_code_that_ignores_the_interrupt_is_killed(container):
    run = Context(container)
    run("import signal, time")
    error = run("signal.signal(2, signal.SIG_IGN); time.sleep(300)", timeout=0.5)["error"]
    assert error["name"] == "TimeoutError"
    assert "names are lost" in error["value"]
    assert [run("")["restarted"], run("")["restarted"]] == [True, False]


def test_an_interpreter_that_dies_is_replaced(fresh, box):
    result = fresh("import os; print('last'); os._exit(3)")
    assert (result["stdout"], result["error"]["name"]) == ("last\n", "InterpreterDied")
    assert "status 3" in result["error"]["value"]
    after = fresh("import os; os.getpid()")
    assert (after["restarted"], after["execution_count"]) == (True, 1)

    box.run(f"kill -9 {after['results'][0]['text/plain']}")
    after = fresh("1")
    assert (after["restarted"], after["error"]) == (True, None)


def test_calls_run_in_order_and_one_that_waits_can_time_out(fresh, box):
    wait, release = box.gate()
    fresh.running(f"import os; order = []; os.system({wait!r})")
    calls = [fresh.start(f"order.append({i})") for i in range(20)]
    with refused("deadline_exceeded"):
        fresh("order.append('late')", timeout=0.05)
    assert box.call("run_code", code="1")["error"] is None
    release()
    calls[-1].result()
    assert fresh.value("order") == str(list(range(20)))


def test_what_is_printed_between_calls_holds_nothing_up(fresh, box):
    wait, release = box.gate()
    script = f"{wait}; seq 100000; touch /tmp/printed"
    fresh(f"import subprocess; subprocess.Popen({script!r}, shell=True)")
    release()
    wait_until(lambda: box.exists("/tmp/printed"), "the child has printed it all")
    assert box.call("list_processes")["processes"] == []


def test_output_and_results_are_bounded(run):
    result = run("print('a' * 5000 + 'z')", max_output=100)
    assert result["truncated"]
    assert result["stdout"].endswith("az\n") and len(result["stdout"]) < 200

    result = run(f"for i in range({MAX_RESULTS + 5}): display(i)")
    assert (len(result["results"]), result["truncated"]) == (MAX_RESULTS, True)

    result = run("display({'text/html': 'a' * 9_000_000, 'text/plain': 'b'}, raw=True)")
    assert (result["results"], result["truncated"]) == ([{"text/plain": "b"}], True)

    result = run("for _ in range(4): display({'text/html': 'a' * 6_000_000}, raw=True)")
    assert (len(result["results"]), result["truncated"]) == (2, True)


def test_long_code_arrives_whole(run):
    assert run.value(f"len('{'a' * 1_000_000}')") == "1000000"


def test_forged_records_are_checked(fresh):
    fresh(FORGE)
    result = fresh(r"""
forge(result(b"no type", b"a\0") + result(b"text/plain", b"no end"))
forge(result(b"application/json", b"[" * 1000 + b"]" * 1000 + b"\0"))
forge(result(b"text/plain", b"\xff\0") + field(108, b"junk") + field(4, bytes(8)))""")
    assert (result["results"], result["truncated"]) == ([{"text/plain": "\ufffd"}], True)
    assert result["error"] == {"name": "", "value": "", "traceback": ""}

    generator = random.Random(1)
    for _ in range(30):
        junk = generator.randbytes(generator.randrange(40))
        assert fresh.value(f"forge(field(107, field(51, {junk!r}))); 1") == "1"

    with refused("internal", "longer record"):
        fresh("forge(struct.pack('<HI', 107, 1 << 31)); os._exit(0)")
    assert fresh("1")["results"] == [{"text/plain": "1"}]


def test_a_context_is_listed_restarted_and_removed(box, fresh):
    def listed():
        return [c for c in box.call("list_contexts")["contexts"] if c["context"] == fresh.name]

    with refused("file_error", errno="ENOENT"):
        fresh("", cwd="/nowhere")
    assert listed() == []
    assert fresh("", cwd="/tmp")["execution_count"] == 0
    assert listed() == [{"context": fresh.name, "user": None, "cwd": "/tmp"}]
    with refused("invalid_params", param="cwd"):
        fresh("", cwd="/usr")

    running = fresh.running("import os; os.chdir('/'); os.system('sleep 301')")
    waiting = fresh.start("import os; os.getcwd()")
    box.call("restart_context", context=fresh.name)
    assert running.result()["error"]["name"] == "InterpreterDied"
    assert waiting.result()["restarted"]
    assert waiting.result()["results"] == [{"text/plain": "'/tmp'"}]
    assert "sleep 301" not in box.processes()

    box.call("remove_context", context=fresh.name)
    assert listed() == []
    with refused("not_found"):
        box.call("restart_context", context=fresh.name)


def test_contexts_are_bounded(new_container):
    box = new_container()
    for i in range(CONTEXTS_PER_SANDBOX):
        box.call("run_code", code="", context=str(i))
    with refused("capacity", "remove_context"):
        box.call("run_code", code="")
    box.call("remove_context", context="0")
    assert box.call("run_code", code="")["error"] is None


def test_a_file_in_the_workdir_is_importable_and_breaks_nothing(box, fresh):
    box.write("/tmp/shadow/ast.py", "raise SystemExit")
    box.write("/tmp/shadow/mine.py", "value = 5")
    assert fresh.value("import mine; mine.value", cwd="/tmp/shadow") == "5"


def test_names_survive_a_restart_of_the_daemon(new_daemon):
    daemon = new_daemon()
    run = Context(Box(daemon.connect()).create())
    run.running("kept = 1\nwhile True: pass")
    daemon.kill()
    daemon.start()
    run.box.client = daemon.connect()
    assert run.value("kept") == "1"


def test_a_call_is_a_command_among_the_events(run, box):
    run("1 / 0")
    event = box.call("events", limit=10_000)["events"][-1]
    assert (event["type"], event["command"]) == ("command", "python3 -c '1 / 0'")
    assert (event["exit_code"], event["reason"]) == (1, "exited")


def test_an_image_without_python_is_unsupported(new_container, busybox):
    box = new_container(image=busybox)
    with refused("unsupported", "python3"):
        box.call("run_code", code="1")
    assert box.call("list_contexts") == {"contexts": []}


def test_allow_commands_must_have_python3(new_container):
    with refused("forbidden", "python3", param="code"):
        new_container(allow_commands=["git"]).call("run_code", code="1")


def test_sandboxctl_runs_code(container, sandboxctl):
    def code(*arguments, **options):
        done = sandboxctl("code", container.task_id, *arguments, **options)
        return done.returncode, done.stdout.decode(), done.stderr.decode().splitlines()[-1:]

    assert code("--context", "ctl", stdin=b"x = 6; print(x)") == (0, "6\n", [])
    assert code("--context", "ctl", "x * 7") == (0, "42\n", [])
    assert code("--context", "ctl", "1 / 0") == (1, "", ["ZeroDivisionError: division by zero"])
    answer = json.loads(code("--context", "ctl", "--json", "--as-json", "[x]")[1])
    assert answer["results"] == [{"text/plain": "[6]", "application/json": [6]}]
    assert "ctl" in code("--list")[1].split()
    assert code("--context", "ctl", "--remove") == (0, "", [])
    assert "ctl" not in code("--list")[1].split()
