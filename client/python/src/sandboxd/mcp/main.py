"""Gives a model one sandbox, as an MCP server on standard input and output."""

import argparse
import asyncio
import sys
from typing import Any

from sandboxd import AsyncSandbox, SandboxError, __version__
from sandboxd._extras import MissingExtraError
from sandboxd._flags import add_settings, settings_in


async def _serve(socket: str | None, task: str | None, settings: dict[str, Any]) -> None:
    from sandboxd.mcp.tools import make_server

    box = AsyncSandbox(task, socket=socket, if_exists="reuse", **settings)
    if task is not None:
        await box.keep()
    async with box:
        for warning in box.info.warnings:
            print(f"sandboxd-mcp: {warning}", file=sys.stderr)
        await (await make_server(box)).run_stdio_async()


def main() -> int:
    parser = argparse.ArgumentParser(prog="sandboxd-mcp", description=__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    parser.add_argument("--socket", metavar="PATH", help="the daemon's; else $SANDBOXD_SOCKET")
    parser.add_argument("--task", metavar="ID", help="use this task, which outlives the server")
    add_settings(parser)
    options = parser.parse_args()
    try:
        asyncio.run(_serve(options.socket, options.task, settings_in(options)))
    except (SandboxError, MissingExtraError) as error:
        print(f"sandboxd-mcp: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
