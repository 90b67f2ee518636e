"""The replacement behind edit_file. A model cannot see line endings, so they need not match."""

import re

from sandboxd._extras import needs

with needs("mcp"):
    from mcp.server.mcpserver.exceptions import ToolError

_ENDING = re.compile(rb"\r\n|(?<!\r)\n")


def _first_two(pattern: bytes, data: bytes) -> list[re.Match[bytes]]:
    """They may overlap."""
    search = re.compile(pattern).search
    first = search(data)
    second = first and search(data, first.start() + 1)
    return [found for found in (first, second) if found]


def _ending_at(data: bytes, start: int) -> bytes:
    """That of this line, or of the one before if it has none."""
    end = data.find(b"\n", start)
    end = data.rfind(b"\n") if end < 0 else end
    return b"\r\n" if end > 0 and data[end - 1 : end] == b"\r" else b"\n"


def replace_once(path: str, data: bytes, old: bytes, new: bytes) -> tuple[bytes, int]:
    """Returns the new content, and the number of the line where `old` began."""
    loose = (b"(?:%s)" % _ENDING.pattern).join(map(re.escape, _ENDING.split(old)))
    if not (matches := _first_two(loose, data)):
        raise ToolError(
            f"`old` is not in {path}. Read the file, and copy the text exactly, with its "
            "indentation."
        )
    # In a file with both kinds, the endings may be what tells two places apart.
    if len(matches) > 1 and len(matches := _first_two(re.escape(old), data)) != 1:
        raise ToolError(f"`old` is in {path} more than once. Include more lines around it.")
    start, end = matches[0].span()
    spells_out_both = data[start:end] == old and len(set(_ENDING.findall(old))) > 1
    if b"\n" in data and not spells_out_both:
        new = _ending_at(data, start).join(_ENDING.split(new))
    return data[:start] + new + data[end:], data.count(b"\n", 0, start) + 1
