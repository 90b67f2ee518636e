"""
The fields that programs may pass to a result class by position. This never changes: a field that
is added to one of these classes is taken by keyword only, and is None unless it is given.
"""

POSITIONAL = {
    "SandboxUsage": ("cpu memory pids"),
    "SandboxInfo": (
        "task_id owner state cause container_id profile settings unenforced warnings "
        "created_at last_used_at created warm revived usage"
    ),
    "SandboxList": ("sandboxes"),
    "Removal": ("removed"),
    "Prewarmed": ("ready"),
    "Snapshot": ("name size excluded"),
    "SnapshotList": ("snapshots"),
    "Engine": ("available version api_version problem"),
    "Status": ("version sandboxes warm limits engine"),
    "Metrics": ("text"),
    "CommandUsage": ("cpu max_rss"),
    "ExecResult": (
        "exit_code reason errno stdout stderr stdout_bytes stderr_bytes truncated elapsed "
        "limits_hit usage"
    ),
    "Spawned": ("process"),
    "FollowResult": ("running stdout stderr cursor dropped exit_code reason errno limits_hit"),
    "Process": ("process command running"),
    "ProcessList": ("processes"),
    "Address": ("host port"),
    "Written": ("path size"),
    "FileContent": ("content size"),
    "Stat": ("type size mode modified_at target inexact"),
    "Entry": ("type size mode modified_at target inexact name"),
    "Listing": ("cursor entries"),
    "Cloned": ("commit"),
    "PatchResult": ("applied method files output"),
    "Diff": ("patch"),
    "TestRun": (
        "tests all_passed output exit_code reason elapsed limits_hit resolved fail_to_pass "
        "pass_to_pass"
    ),
}
