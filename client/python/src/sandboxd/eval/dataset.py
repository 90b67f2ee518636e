"""Datasets and predictions, in the forms in which SWE-bench's are published."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from sandboxd._extras import needs

Row: TypeAlias = dict[str, Any]


class InputError(Exception):
    pass


def _parquet_rows(path: Path, data: bytes) -> list[Any]:
    with needs("eval"):
        import pyarrow.parquet
    try:
        return list(pyarrow.parquet.read_table(io.BytesIO(data)).to_pylist())
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: not valid Parquet: {error}") from None


def _decode(path: Path, data: bytes) -> str:
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    try:
        # This makes every line ending a newline.
        return io.StringIO(data.decode(encoding), newline=None).read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not valid UTF-8") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """json would keep the last of two predictions for one instance, and say nothing."""
    found = {}
    for key, value in pairs:
        if key in found:
            raise KeyError(key)
        found[key] = value
    return found


def _parse(path: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_object)
    except KeyError as error:
        place = f", line {first_line}" if "\n" not in text else ""
        raise InputError(f"{path}{place}: the key {error} is there twice") from None
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        rest = text[error.pos : error.pos + 20].partition("\n")[0]
        cause = f"{error.msg}, at {f'`{rest}`' if rest else 'the end'}"
        raise InputError(f"{path}, line {line}: not valid JSON: {cause}") from None
    except RecursionError:
        raise InputError(f"{path}, line {first_line}: nested too deep") from None


def _is_json_lines(path: Path, lines: list[str]) -> bool:
    if path.suffix in (".jsonl", ".ndjson") and not lines[0].lstrip().startswith("["):
        return True
    try:
        return "instance_id" in json.loads(lines[0]) and len(lines) > 1
    except (ValueError, TypeError, RecursionError):
        return False


def _entries(path: Path) -> Iterator[tuple[str, Any]]:
    """Each entry, with where it is."""
    data = path.read_bytes()
    if data.startswith(b"PAR1"):
        yield from ((f"row {n}", row) for n, row in enumerate(_parquet_rows(path, data), 1))
        return
    text = _decode(path, data)
    # Not splitlines(), which also splits at characters that JSON strings may hold.
    lines = text.split("\n")
    if _is_json_lines(path, lines):
        numbered = enumerate(lines, 1)
        yield from ((f"line {n}", _parse(path, line, n)) for n, line in numbered if line.strip())
        return
    document = _parse(path, text, 1)
    if isinstance(document, dict) and "instance_id" not in document:
        for key, row in document.items():
            yield f"entry {key!r}", {"instance_id": key, **row} if isinstance(row, dict) else row
    else:
        rows = document if isinstance(document, list) else [document]
        yield from ((f"entry {n}", row) for n, row in enumerate(rows, 1))


def _rows(path: Path) -> Iterator[tuple[str, Row]]:
    seen = set()
    for place, row in _entries(path):
        where = f"{path}, {place}"
        if not isinstance(row, dict):
            raise InputError(f"{where}: not an object")
        _require_text(where, row, "instance_id")
        if row["instance_id"] in seen:
            raise InputError(f"{where}: {row['instance_id']} is there twice")
        seen.add(row["instance_id"])
        yield where, row
    if not seen:
        raise InputError(f"{path}: it has no instances")


def _require_text(where: str, row: Row, *keys: str) -> None:
    for key in keys:
        if not isinstance(row.get(key), str) or not row[key]:
            raise InputError(f"{where}: `{key}` is missing, empty or not a string")


def _allow_text(where: str, row: Row, *keys: str) -> None:
    _require_text(where, row, *(key for key in keys if row.get(key) not in (None, "")))


def _test_ids(where: str, row: Row, key: str) -> list[str]:
    ids = row.get(key)
    try:
        ids = json.loads(ids) if isinstance(ids, str) else ids
    except ValueError:
        ids = None
    if not isinstance(ids, list) or not all(isinstance(each, str) for each in ids):
        raise InputError(f"{where}: `{key}` is missing, or not a list of test ids")
    return ids


def read_dataset(path: Path) -> dict[str, Row]:
    rows = {}
    for where, row in _rows(path):
        row["image"] = row.get("image") or row.get("image_name") or row.get("docker_image")
        for key in ("FAIL_TO_PASS", "PASS_TO_PASS"):
            row[key] = _test_ids(where, row, key)
        _allow_text(where, row, "image", "eval_script", "patch", "test_patch", "base_commit")
        if row.get("eval_script"):
            _require_text(where, row, "image", "log_parser")
        elif not row["image"]:
            _require_text(where, row, "repo", "base_commit")
        rows[row["instance_id"]] = row
    return rows


def read_predictions(source: str, dataset: dict[str, Row]) -> dict[str, str]:
    """Each instance's patch. `source` is a path, or `gold`."""
    if source == "gold":
        return {instance: row.get("patch") or "" for instance, row in dataset.items()}
    patches = {}
    for where, row in _rows(Path(source)):
        if row["instance_id"] not in dataset:
            raise InputError(f"{where}: {row['instance_id']} is not in the dataset")
        if "model_patch" not in row:
            raise InputError(f"{where}: `model_patch` is missing")
        _allow_text(where, row, "model_patch")
        patches[row["instance_id"]] = row["model_patch"] or ""
    return patches
