"""The report, with the keys of the swebench package's."""

import json
from typing import Any

from sandboxd.eval.dataset import Row
from sandboxd.eval.runner import Outcome


def _settings_used(outcomes: dict[str, Outcome]) -> list[dict[str, Any]]:
    groups: dict[str, dict[str, Any]] = {}
    for instance, outcome in sorted(outcomes.items()):
        if settings := outcome.get("settings"):
            group = groups.setdefault(json.dumps(settings), {**settings, "instance_ids": []})
            group["instance_ids"].append(instance)
    return list(groups.values())


def make_report(
    dataset: dict[str, Row], patches: dict[str, str], outcomes: dict[str, Outcome], timeout: float
) -> dict[str, Any]:
    errors = {key: outcome["error"] for key, outcome in outcomes.items() if "error" in outcome}
    completed = outcomes.keys() - errors.keys()
    resolved = {instance for instance in completed if outcomes[instance]["resolved"]}
    empty = {instance for instance, patch in patches.items() if not patch.strip()}
    kinds = {
        "submitted": set(patches),
        "completed": completed,
        "resolved": resolved,
        "unresolved": completed - resolved,
        "empty_patch": empty,
        "error": set(errors),
        "incomplete": dataset.keys() - outcomes.keys() - empty,
    }
    return {
        "total_instances": len(dataset),
        **{f"{kind}_instances": len(ids) for kind, ids in kinds.items()},
        **{f"{kind}_ids": sorted(ids) for kind, ids in kinds.items()},
        "errors": dict(sorted(errors.items())),
        "timeout": timeout,
        "settings": _settings_used(outcomes),
        "schema_version": 2,
    }
