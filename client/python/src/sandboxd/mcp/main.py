"""Gives a model one sandbox, as an MCP server on standard input and output."""

import asyncio
from typing import Any

from sandboxd import AsyncSandbox, SandboxError, __version__
from sandboxd._extras import MissingExtraError
from sandboxd._flags import add_settings, settings_in
from sandboxd._messages import Parser, escape_logs, say


async def _serve(socket: str | None, task: str | None, settings: dict[str, Any]) -> None:
    from sandboxd.mcp.tools import make_server

    box = AsyncSandbox(task, socket=socket, if_exists="reuse", **settings)
    if task is not None:
        await box.keep()
    async with box:
        for warning in box.info.warnings:
            say(f"sandboxd-mcp: {warning}")
        await (await make_server(box)).run_stdio_async()


def main() -> int:
    parser = Parser(prog="sandboxd-mcp", description=__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    parser.add_argument(
        "--socket", metavar="PATH", help="or a gateway's URL; else $SANDBOXD_SOCKET"
    )
    parser.add_argument("--task", metavar="ID", help="use this task, which outlives the server")
    add_settings(parser)
    options = parser.parse_args()
    escape_logs("sandboxd-mcp")
    try:
        asyncio.run(_serve(options.socket, options.task, settings_in(options)))
    except (SandboxError, MissingExtraError) as error:
        say(f"sandboxd-mcp: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
