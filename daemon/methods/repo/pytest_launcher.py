"""Runs pytest as `python -m pytest` would, with the plugin beside this file. For Python 3.6 up."""

import os
import sys

HERE = os.path.dirname(__file__)
NO_TESTS = 5


def main() -> int:
    # Nothing is to be left in the repository.
    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    sys.path = [os.getcwd(), *(entry for entry in sys.path if entry != HERE), HERE]
    try:
        import pytest
    except ImportError as error:
        if error.name != "pytest":
            raise
        with open(os.path.join(HERE, "records"), "wb") as records:
            sentence = (
                f"{sys.executable} has no pytest; install it, or name a `session` that has it"
            )
            records.write(os.fsencode(f"obstacle\0{sentence}\0"))
        return 1

    plugin = __import__("_sandboxd_plugin")
    selection = plugin.SELECTION
    paths = selection.paths()
    if selection.ids and not paths:
        print("None of the files that the test ids name exists.")
        return NO_TESTS

    can_move_cache = not pytest.__version__.startswith(("3.0.", "3.1."))
    cache = ["-o", f"cache_dir={HERE}/cache"] if can_move_cache else ["-p", "no:cacheprovider"]
    own = ["-p", "_sandboxd_plugin", *cache]
    sys.argv = ["pytest", *own, "--continue-on-collection-errors", *sys.argv[1:], *paths]
    status = int(pytest.main())
    plugin.ISOLATION.report_late()
    return status


if __name__ == "__main__":
    sys.exit(main())
