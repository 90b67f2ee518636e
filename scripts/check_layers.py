"""Fails if an include points to a later layer, or if folders include each other in a circle."""

import graphlib
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each may include those before it. The last is the files at the top of daemon/.
DAEMON = [
    "protocol",
    "daemon/base",
    "daemon/net",
    "daemon/settings",
    "daemon/policy",
    "daemon/config",
    "daemon/rpc",
    "daemon/state",
    "daemon/events",
    "daemon/backend",
    "daemon/container",
    "daemon/tunnel",
    "daemon/sandbox",
    "daemon/snapshot",
    "daemon/keys",
    "daemon/methods",
    "daemon/check",
    "daemon",
]
LAYERS = {layer: DAEMON[:index] for index, layer in enumerate(DAEMON)} | {
    "daemon/guest": ["protocol"],
    "daemon/gateway": ["protocol", "daemon/base", "daemon/net"],
    "client/lib": ["protocol"],
    "client/sandboxctl": ["protocol", "client/lib"],
}

INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"')
NAMES_BACKENDS = Path("daemon/main.c")


def layer_of(file: Path) -> str | None:
    top = "/".join(file.parent.parts[:2])
    return top if top in LAYERS else None


def backend_of(file: Path) -> str | None:
    parts = file.parent.parts
    return parts[2] if parts[:2] == ("daemon", "backend") and len(parts) > 2 else None


def includes(root: Path) -> Iterator[tuple[str, Path, Path]]:
    """Where each include stands, its file, and the file that it names."""
    for top in ("protocol", "daemon", "client/lib", "client/sandboxctl"):
        for path in sorted((root / top).rglob("*.[ch]")):
            file = path.relative_to(root)
            for number, line in enumerate(path.read_text().splitlines(), 1):
                if found := INCLUDE.match(line):
                    yield f"{file}:{number}", file, Path(found[1])


def fault(file: Path, header: Path) -> str | None:
    layer, target = layer_of(file), layer_of(header)
    if layer is None:
        return f"{file.parent} is in no layer; add it to {Path(__file__).name}"
    if ".." in header.parts or target is None:
        return f"{header} is not a path from the top of the repository into a layer"
    if target != layer and target not in LAYERS[layer]:
        return f"{layer} may not include {header}"
    if backend_of(header) not in (None, backend_of(file)) and file != NAMES_BACKENDS:
        return f"only {NAMES_BACKENDS} and that back end may include {header}"
    return None


def problems(root: Path) -> Iterator[str]:
    folders: graphlib.TopologicalSorter[Path] = graphlib.TopologicalSorter()
    examples = {}
    for place, file, header in includes(root):
        if sentence := fault(file, header):
            yield f"{place}: {sentence}"
        elif file.parent != header.parent:
            folders.add(file.parent, header.parent)
            examples[header.parent, file.parent] = f"{place} includes {header}"
    try:
        folders.prepare()
    except graphlib.CycleError as error:
        steps = [examples[pair] for pair in itertools.pairwise(error.args[1])]
        yield "\n  ".join(["these folders include each other in a circle:", *steps])


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1] if sys.argv[1:] else "."))) or 0)
