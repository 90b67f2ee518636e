"""Runs 50 tasks at once, each in a sandbox of its own."""

import asyncio

from sandboxd import AsyncSandbox

TASKS = 50


async def solve(number: int) -> int:
    # With `queue`, a task waits for its turn if the daemon is full.
    async with AsyncSandbox(queue=True, memory="256m") as box:
        await box.write_file("solve.sh", f"echo $(({number} ** 2))")
        result = await box.exec(["bash", "solve.sh"], timeout=30)
        return int(result.stdout)


async def main() -> None:
    answers = await asyncio.gather(*(solve(number) for number in range(TASKS)))
    print(f"{len(answers)} tasks, whose answers add up to {sum(answers)}")


asyncio.run(main())
