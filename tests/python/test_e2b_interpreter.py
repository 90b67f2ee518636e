"""E2B's code interpreter, through its own SDK."""

import base64

import pytest
from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox


@pytest.fixture(scope="module")
def notebook(e2b_key):
    with Sandbox.create(envs={"EVERYWHERE": "all"}) as sandbox:
        yield sandbox


def test_names_last_and_output_comes_with_the_value(notebook):
    first = notebook.run_code("import os, sys; x = 6")
    seen = []
    execution = notebook.run_code(
        "print('out\\u2028\\x85\\0é'); print('err', file=sys.stderr); x * 7",
        language="python",
        on_stdout=lambda message: seen.append(message.line),
    )
    assert (first.results, first.error, first.text) == ([], None, None)
    assert seen == execution.logs.stdout == ["out\u2028\x85\0é\n"]
    assert (execution.logs.stderr, execution.text) == (["err\n"], "42")
    assert execution.execution_count == first.execution_count + 1


def test_variables_are_the_sandboxes_and_one_calls_and_a_string_has_no_quotes(notebook):
    code = "import os; os.environ['EVERYWHERE'] + os.environ.get('ONCE', '') + os.getcwd()"
    assert notebook.run_code(code, envs={"ONCE": "+1"}).text == "all+1/home/user"
    assert notebook.run_code(code).text == "all/home/user"


def test_code_knows_its_sandbox(notebook):
    code = "import os; os.environ['E2B_SANDBOX'] + os.environ['E2B_SANDBOX_ID']"
    assert notebook.run_code(code).text == "true" + notebook.sandbox_id


def test_a_dict_is_also_json_if_that_can_hold_it(notebook):
    assert notebook.run_code("{'a': [1, None], 2: 'é'}").results[0].json == {
        "a": [1, None],
        "2": "é",
    }
    for code in (
        "[object]",
        "[float('nan')]",
        "[2**100]",
        "['\\ud800']",
        "{'\\0': 1}",
        "[0] * 10**6",
    ):
        execution = notebook.run_code(code)
        assert (execution.error, execution.logs.stderr) == (None, []), code
        assert execution.text


def test_an_exception_is_a_result(notebook):
    error = notebook.run_code("1 / 0").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in error.traceback


def test_each_format_has_its_field(notebook):
    code = """
class Rich:
    def _repr_html_(self): return '<b>rich</b>'
    def _repr_png_(self): return b'\\x89PNG'
    def _repr_json_(self): return {'a': [1]}
    def _repr_mimebundle_(self, **_): return {'text/csv': 'a,b'}
display(Rich())
1
"""
    shown, main = notebook.run_code(code).results
    assert (shown.html, shown.json, shown.extra) == ("<b>rich</b>", {"a": [1]}, {"text/csv": "a,b"})
    assert base64.b64decode(shown.png) == b"\x89PNG"
    assert (shown.is_main_result, main.is_main_result, main.formats()) == (False, True, ["text"])


def test_long_output_is_whole(notebook):
    execution = notebook.run_code("for _ in range(30): print('é' * 99_999)")
    assert "".join(execution.logs.stdout) == ("é" * 99_999 + "\n") * 30


@pytest.mark.parametrize("first", ["pass", "print('started')"])
def test_a_timeout_interrupts_the_code_and_keeps_the_names(notebook, first):
    notebook.run_code("import time; kept = 1")
    with pytest.raises(TimeoutException):
        notebook.run_code(f"{first}; time.sleep(300)", timeout=0.3)
    assert notebook.run_code("kept").text == "1"


def test_contexts_are_apart_and_can_be_listed_restarted_and_removed(e2b_key):
    with Sandbox.create() as sandbox:
        context = sandbox.create_code_context(cwd="/tmp")
        sandbox.restart_code_context("default")
        listed = [(each.id, each.language, each.cwd) for each in sandbox.list_code_contexts()]
        assert listed == [("default", "python", "/home/user"), (context.id, "python", "/tmp")]
        with pytest.raises(SandboxException, match=r"400.*cannot enter"):
            sandbox.create_code_context(cwd="/nowhere")
        assert sandbox.run_code("import os; y = os.getcwd(); y", context=context).text == "/tmp"
        assert sandbox.run_code("y").error.name == "NameError"
        sandbox.restart_code_context(context)
        assert sandbox.run_code("y", context=context).error.name == "NameError"
        sandbox.remove_code_context(context)
        with pytest.raises(NotFoundException):
            sandbox.run_code("1", context=context)
        for action in (sandbox.restart_code_context, sandbox.remove_code_context):
            with pytest.raises(NotFoundException):
                action(context)


def test_other_languages_are_refused(notebook):
    with pytest.raises(SandboxException, match=r"501.*only Python"):
        notebook.run_code("1", language="javascript")
    with pytest.raises(SandboxException, match=r"501.*only Python"):
        notebook.create_code_context(language="r")


@pytest.mark.asyncio
async def test_names_outlast_a_pause_and_a_kill_ends_a_cell(e2b_key):
    sandbox = await AsyncSandbox.create()
    await sandbox.run_code("import time; x = 1")
    await sandbox.pause()
    sandbox = await AsyncSandbox.connect(sandbox.sandbox_id)
    assert (await sandbox.run_code("x")).text == "1"
    with pytest.raises(TimeoutException, match="killed"):
        await sandbox.run_code("print(x); time.sleep(300)", on_stdout=lambda _: sandbox.kill())
    with pytest.raises(TimeoutException, match="was not found"):
        await sandbox.run_code("x")
