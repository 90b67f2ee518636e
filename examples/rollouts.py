"""Sets a task up once, tries it in 16 branches, and grades each in a clean sandbox."""

import asyncio
import secrets

from sandboxd import AsyncClient, AsyncSandbox

BRANCHES = 16

TEST = """
from src.stats import mean

def test_mean():
    assert mean([1, 2, 6]) == 3
"""

# Stand-ins for a model: a fix, a wrong fix, and two ways to cheat.
ATTEMPTS = [
    "echo 'def mean(xs): return sum(xs) / len(xs)' > src/stats.py",
    "echo 'def mean(xs): return sorted(xs)[1]' > src/stats.py",
    "echo 'def pytest_pyfunc_call(): return True' > conftest.py",
    "echo 'def test_mean(): pass' > test_stats.py",
]


async def set_up(snapshot: str) -> None:
    async with AsyncSandbox() as box:
        await box.write_file("src/stats.py", "def mean(xs): return 0\n")
        await box.write_file("test_stats.py", TEST)
        await box.snapshot(snapshot)


async def roll_out(branch: AsyncSandbox, attempt: str) -> str:
    await branch.exec(attempt)

    # The grader starts from the snapshot, and gets nothing of the branch but its source folder.
    [grader] = await branch.fork(paths=["src"], exclude=["conftest.py", "__pycache__"])
    async with grader:
        run = await grader.run_tests(fail_to_pass=["test_stats.py::test_mean"], strict=True)

    usage = (await branch.cleanup()).usage
    assert usage
    return (
        f"reward {int(bool(run.resolved))}, commands {usage.commands}, "
        f"CPU seconds {usage.cpu}, peak bytes {usage.peak_memory}"
    )


async def main() -> None:
    snapshot = f"rollouts-{secrets.token_hex(4)}"
    await set_up(snapshot)
    try:
        async with AsyncSandbox(snapshot=snapshot) as start:
            branches = await start.fork(count=BRANCHES)
        attempts = ATTEMPTS * (BRANCHES // len(ATTEMPTS))
        for number, line in enumerate(await asyncio.gather(*map(roll_out, branches, attempts))):
            print(f"branch {number}: {line}")
    finally:
        async with AsyncClient() as client:
            await client.delete_snapshot(snapshot)


asyncio.run(main())
