"""The mini-swe-agent environment, made as the manual says."""

import re

import pytest
import yaml
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments import get_environment
from minisweagent.models.test_models import DeterministicModel, make_output

from harness import ROOT

MANUAL = (ROOT / "docs/guides/frameworks.md").read_text()
CONFIG = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])["environment"]


def test_an_agent_runs_to_its_submission(tasks):
    commands = ["echo 42 >answer", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; cat answer"]
    model = DeterministicModel(outputs=[make_output("", [{"command": each}]) for each in commands])
    environment = get_environment(CONFIG)
    agent = DefaultAgent(
        model, environment, system_template="{{cwd}}", instance_template="{{task}}"
    )

    assert agent.run("answer") == {"exit_status": "Submitted", "submission": "42\n"}
    environment.cleanup()
    assert environment.box.task_id not in tasks()


def test_the_keys_of_the_docker_environment_are_honoured(monkeypatch):
    monkeypatch.setenv("FORWARDED", "f")
    keys = {"env": {"A": "a"}, "forward_env": ["FORWARDED"], "interpreter": ["sh", "-c"]}
    environment = get_environment({**CONFIG, **keys, "cwd": "/new", "container_timeout": "2h"})

    output = environment.execute({"command": "echo $0 $A $FORWARDED $PWD >&2; exit 3"})
    assert output == {"output": "sh a f /new\n", "returncode": 3, "exception_info": ""}
    assert environment.box.info.settings["max_lifetime"] == 7200

    output = environment.execute({"command": "sleep 300"}, timeout=0.1)
    assert output["returncode"] == -1
    assert "timed out" in output["exception_info"]
    environment.cleanup()


@pytest.mark.parametrize(
    ("keys", "named"), [({"run_args": ["--gpus=all"]}, "gpus"), ({"executable": "x"}, "executable")]
)
def test_an_option_that_cannot_be_honoured_is_refused_by_name(keys, named):
    with pytest.raises(ValueError, match=named):
        get_environment({**CONFIG, **keys})
