"""`make generate` runs this, and `make lint` runs it with --check."""

import argparse
import sys

from generate import c_code, document, manual, python_code
from generate.files import Files, GenerateError


def main() -> int:
    parser = argparse.ArgumentParser(prog="generate")
    parser.add_argument("--check", action="store_true", help="change nothing; fail if stale")
    check = parser.parse_args().check
    files = Files()
    try:
        protocol = document.Protocol(files.read(document.PATH))
        for part in (document, c_code, python_code, manual):
            part.generate(protocol, files)
        stale = files.changed()
    except GenerateError as error:
        print(f"generate: {error}", file=sys.stderr)
        return 1
    for path, text in stale.items():
        if check:
            print(f"{path} is stale: run `make generate`", file=sys.stderr)
        else:
            path.write_text(text, encoding="utf-8")
            print(f"  GEN   {path}")
    return int(check and bool(stale))


sys.exit(main())
