"""The deepagents backend, under LangChain's conformance suite."""

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

from sandboxd import Sandbox
from sandboxd.integrations.deepagents import SandboxdBackend

pytestmark = pytest.mark.filterwarnings("ignore:.*is marked with '@pytest.mark.asyncio'")


@pytest.mark.asyncio
class TestConformance(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self, surroundings):
        with Sandbox() as box:
            yield SandboxdBackend(box)


def test_a_timeout_is_told_to_the_model(sandbox):
    response = SandboxdBackend(sandbox).execute("sleep 300", timeout=1)

    assert response.exit_code == 124
    assert "timed out" in response.output
