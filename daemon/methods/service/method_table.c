#include "daemon/methods/service/method_table.h"

#include "daemon/settings/settings.h"

/* clang-format off */
#define PARAMS(...) (const struct param[]){__VA_ARGS__, {0}}
#define CHOICES(...) (const char *const[]){__VA_ARGS__, NULL}

static const struct method rows[] = {
    /* make generate: methods */
    {"apply_patch", .handle = method_apply_patch, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"patch", PARAM_BYTES, .required = true},
        {"path", PARAM_PATH},
        {"fuzzy", PARAM_BOOLEAN},
        PARAM_ENCODING)},
    {"authenticate", .handle = method_authenticate, .always_admitted = true, .params = PARAMS(
        {"key", PARAM_STRING, .required = true},
        {"relayed", PARAM_BOOLEAN})},
    {"build", .handle = method_build, .timeout = 3600, .is_binary = true, .params = PARAMS(
        {"content", PARAM_BYTES},
        {"stream_input", PARAM_BOOLEAN},
        PARAM_ENCODING,
        {"dockerfile", PARAM_PATH},
        {"build_args", PARAM_VARIABLES},
        {"target", PARAM_NAME},
        {"platform", PARAM_NAME},
        {"stream", PARAM_BOOLEAN})},
    {"cancel", .handle = method_cancel, .always_admitted = true, .open_to_task_keys = true, .params = PARAMS(
        {"request", PARAM_REQUEST, .required = true})},
    {"cleanup", .handle = method_cleanup, .always_admitted = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"container_id", PARAM_STRING},
        {"purge", PARAM_BOOLEAN},
        {"wait", PARAM_BOOLEAN})},
    {"clone_repo", .handle = method_clone_repo, .timeout = 600, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"repo", PARAM_PATH, .required = true},
        {"commit", PARAM_STRING},
        {"path", PARAM_PATH})},
    {"close_port", .handle = method_close_port, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"port", PARAM_ANY, .required = true},
        {"host_port", PARAM_COUNT})},
    {"close_watch", .handle = method_close_watch, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"watch", PARAM_NAME, .required = true})},
    {"connect", .handle = method_connect, .streams = true, .streams_input = true, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"port", PARAM_SHORT, .required = true},
        PARAM_ENCODING)},
    {"create", .handle = method_create, .further = settings_name_at, .timeout = 600, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"profile", PARAM_NAME},
        {"snapshot", PARAM_NAME},
        {"if_exists", PARAM_CHOICE, .choices = CHOICES("reuse", "replace", "error")},
        {"cleanup_on_disconnect", PARAM_BOOLEAN},
        {"queue", PARAM_BOOLEAN},
        {"stream", PARAM_BOOLEAN})},
    {"create_key", .handle = method_create_key, .params = PARAMS(
        {"caller", PARAM_NAME},
        {"trusted", PARAM_BOOLEAN},
        {"expires_in", PARAM_SECONDS},
        {"task_id", PARAM_NAME})},
    {"delete_key", .handle = method_delete_key, .params = PARAMS(
        {"id", PARAM_NAME, .required = true})},
    {"delete_snapshot", .handle = method_delete_snapshot, .params = PARAMS(
        {"name", PARAM_NAME, .required = true})},
    {"diff", .handle = method_diff, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"path", PARAM_PATH},
        {"base", PARAM_PATH},
        PARAM_ENCODING)},
    {"disk_usage", .handle = method_disk_usage, .params = PARAMS(
        {"all", PARAM_BOOLEAN})},
    {"events", .handle = method_events, .params = PARAMS(
        {"task_id", PARAM_NAME},
        {"labels", PARAM_LABELS},
        {"all", PARAM_BOOLEAN},
        {"cursor", PARAM_STRING},
        {"wait", PARAM_BOOLEAN},
        {"limit", PARAM_COUNT})},
    {"exec", .handle = method_exec, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"command", PARAM_STRING},
        {"argv", PARAM_STRINGS},
        {"cwd", PARAM_PATH},
        {"env", PARAM_VARIABLES},
        {"user", PARAM_NAME},
        {"stdin", PARAM_BYTES},
        {"stream_input", PARAM_BOOLEAN},
        {"kill_grace", PARAM_SECONDS},
        {"stream", PARAM_BOOLEAN},
        PARAM_ENCODING,
        {"merge_stderr", PARAM_BOOLEAN},
        {"max_output", PARAM_SIZE},
        {"login", PARAM_BOOLEAN},
        {"session", PARAM_NAME},
        {"tty", PARAM_TERMINAL})},
    {"follow", .handle = method_follow, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"process", PARAM_NAME, .required = true},
        {"cursor", PARAM_STRING},
        {"wait", PARAM_BOOLEAN},
        {"until", PARAM_CHOICE, .choices = CHOICES("exit", "output")},
        {"stream", PARAM_BOOLEAN},
        PARAM_ENCODING,
        {"unread", PARAM_BOOLEAN})},
    {"fork", .handle = method_fork, .further = settings_name_at, .timeout = 600, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"task_ids", PARAM_STRINGS},
        {"count", PARAM_COUNT},
        {"paths", PARAM_STRINGS},
        {"exclude", PARAM_STRINGS},
        {"profile", PARAM_NAME},
        {"cleanup_on_disconnect", PARAM_BOOLEAN},
        {"queue", PARAM_BOOLEAN})},
    {"input", .handle = method_input, .always_admitted = true, .open_to_task_keys = true, .params = PARAMS(
        {"request", PARAM_REQUEST},
        {"task_id", PARAM_NAME},
        {"process", PARAM_NAME},
        {"data", PARAM_BYTES},
        {"size", PARAM_COUNT},
        PARAM_ENCODING,
        {"eof", PARAM_BOOLEAN})},
    {"inspect", .handle = method_inspect, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true})},
    {"list", .handle = method_list, .params = PARAMS(
        {"labels", PARAM_LABELS},
        {"all", PARAM_BOOLEAN})},
    {"list_contexts", .handle = method_list_contexts, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true})},
    {"list_dir", .handle = method_list_dir, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"path", PARAM_PATH, .required = true},
        {"user", PARAM_NAME},
        {"elevated", PARAM_BOOLEAN},
        {"recursive", PARAM_BOOLEAN},
        {"limit", PARAM_COUNT},
        {"cursor", PARAM_STRING},
        {"depth", PARAM_COUNT},
        {"details", PARAM_BOOLEAN})},
    {"list_keys", .handle = method_list_keys},
    {"list_persistent", .handle = method_list_persistent, .params = PARAMS(
        {"all", PARAM_BOOLEAN})},
    {"list_processes", .handle = method_list_processes, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"details", PARAM_BOOLEAN})},
    {"list_snapshots", .handle = method_list_snapshots},
    {"make_dir", .handle = method_make_dir, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"path", PARAM_PATH, .required = true},
        {"user", PARAM_NAME},
        {"elevated", PARAM_BOOLEAN},
        {"mode", PARAM_MODE})},
    {"make_link", .handle = method_make_link, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"path", PARAM_PATH, .required = true},
        {"user", PARAM_NAME},
        {"target", PARAM_PATH, .required = true})},
    {"metrics", .handle = method_metrics, .always_admitted = true},
    {"move", .handle = method_move, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"path", PARAM_PATH, .required = true},
        {"to", PARAM_PATH, .required = true},
        {"user", PARAM_NAME},
        {"elevated", PARAM_BOOLEAN})},
    {"open_port", .handle = method_open_port, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"port", PARAM_ANY, .required = true},
        {"host_port", PARAM_COUNT})},
    {"open_watch", .handle = method_open_watch, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"path", PARAM_PATH, .required = true},
        {"recursive", PARAM_BOOLEAN},
        {"user", PARAM_NAME},
        {"elevated", PARAM_BOOLEAN})},
    {"pause", .handle = method_pause, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"interrupt", PARAM_BOOLEAN})},
    {"prewarm", .handle = method_prewarm, .further = settings_name_at, .timeout = 600, .params = PARAMS(
        {"profile", PARAM_NAME},
        {"snapshot", PARAM_NAME},
        {"count", PARAM_COUNT},
        {"cleanup_on_disconnect", PARAM_BOOLEAN})},
    {"read_archive", .handle = method_read_archive, .is_binary = true, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"path", PARAM_PATH, .required = true},
        {"user", PARAM_NAME},
        {"exclude", PARAM_STRINGS},
        {"stream", PARAM_BOOLEAN},
        PARAM_ENCODING)},
    {"read_file", .handle = method_read_file, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"path", PARAM_PATH, .required = true},
        {"user", PARAM_NAME},
        {"elevated", PARAM_BOOLEAN},
        {"offset", PARAM_SIZE},
        {"length", PARAM_SIZE},
        PARAM_ENCODING,
        {"stream", PARAM_BOOLEAN})},
    {"read_watch", .handle = method_read_watch, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"watch", PARAM_NAME, .required = true})},
    {"remove", .handle = method_remove, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"path", PARAM_PATH, .required = true},
        {"user", PARAM_NAME},
        {"elevated", PARAM_BOOLEAN},
        {"recursive", PARAM_BOOLEAN})},
    {"remove_context", .handle = method_remove_context, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"context", PARAM_NAME},
        {"user", PARAM_NAME})},
    {"resize", .handle = method_resize, .open_to_task_keys = true, .params = PARAMS(
        {"request", PARAM_REQUEST},
        {"task_id", PARAM_NAME},
        {"process", PARAM_NAME},
        {"rows", PARAM_SHORT, .required = true},
        {"cols", PARAM_SHORT, .required = true})},
    {"restart_context", .handle = method_restart_context, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"context", PARAM_NAME},
        {"user", PARAM_NAME})},
    {"resume", .handle = method_resume, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true})},
    {"rpc.discover", .handle = method_discover, .open_to_task_keys = true},
    {"run_code", .handle = method_run_code, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"code", PARAM_STRING, .required = true},
        {"context", PARAM_NAME},
        {"cwd", PARAM_PATH},
        {"env", PARAM_VARIABLES},
        {"user", PARAM_NAME},
        {"stream", PARAM_BOOLEAN},
        {"stream_results", PARAM_BOOLEAN},
        {"as_json", PARAM_BOOLEAN},
        {"max_output", PARAM_SIZE})},
    {"run_tests", .handle = method_run_tests, .timeout = 600, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"path", PARAM_PATH},
        {"tests", PARAM_STRINGS},
        {"args", PARAM_STRINGS},
        {"fail_to_pass", PARAM_ANY},
        {"pass_to_pass", PARAM_ANY},
        {"strict", PARAM_BOOLEAN},
        {"env", PARAM_VARIABLES},
        {"user", PARAM_NAME},
        {"session", PARAM_NAME},
        {"stream", PARAM_BOOLEAN})},
    {"signal", .handle = method_signal, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"process", PARAM_NAME, .required = true},
        {"signal", PARAM_ANY})},
    {"snapshot", .handle = method_snapshot, .timeout = 600, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"name", PARAM_NAME, .required = true})},
    {"spawn", .handle = method_spawn, .passes_timeout_on = true, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"command", PARAM_STRING},
        {"argv", PARAM_STRINGS},
        {"cwd", PARAM_PATH},
        {"env", PARAM_VARIABLES},
        {"user", PARAM_NAME},
        {"stdin", PARAM_BYTES},
        {"stream_input", PARAM_BOOLEAN},
        {"kill_grace", PARAM_SECONDS},
        PARAM_ENCODING,
        {"merge_stderr", PARAM_BOOLEAN},
        {"login", PARAM_BOOLEAN},
        {"session", PARAM_NAME},
        {"tty", PARAM_TERMINAL},
        {"tag", PARAM_STRING},
        {"lossless", PARAM_BOOLEAN},
        {"details", PARAM_BOOLEAN})},
    {"stat", .handle = method_stat, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"path", PARAM_PATH, .required = true},
        {"user", PARAM_NAME},
        {"elevated", PARAM_BOOLEAN},
        {"details", PARAM_BOOLEAN})},
    {"status", .handle = method_status, .always_admitted = true, .open_to_task_keys = true},
    {"stop", .handle = method_stop, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"interrupt", PARAM_BOOLEAN})},
    {"update", .handle = method_update, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"labels", PARAM_ANY},
        {"exec_timeout", PARAM_ANY},
        {"idle_timeout", PARAM_ANY},
        {"max_lifetime", PARAM_ANY},
        {"allow_hosts", PARAM_ANY},
        {"on_idle", PARAM_ANY},
        {"ttl", PARAM_ANY},
        {"on_ttl", PARAM_ANY},
        {"cleanup_on_disconnect", PARAM_BOOLEAN})},
    {"watch", .handle = method_watch, .streams = true, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"path", PARAM_PATH, .required = true},
        {"recursive", PARAM_BOOLEAN},
        {"user", PARAM_NAME},
        {"elevated", PARAM_BOOLEAN})},
    {"write_archive", .handle = method_write_archive, .is_binary = true, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"path", PARAM_PATH, .required = true},
        {"user", PARAM_NAME},
        {"content", PARAM_BYTES},
        {"stream_input", PARAM_BOOLEAN},
        PARAM_ENCODING)},
    {"write_file", .handle = method_write_file, .open_to_task_keys = true, .params = PARAMS(
        {"task_id", PARAM_NAME, .required = true},
        {"path", PARAM_PATH, .required = true},
        {"user", PARAM_NAME},
        {"elevated", PARAM_BOOLEAN},
        {"content", PARAM_BYTES},
        {"stream_input", PARAM_BOOLEAN},
        PARAM_ENCODING,
        {"mode", PARAM_MODE},
        {"append", PARAM_BOOLEAN},
        {"attributes", PARAM_VARIABLES})},
    /* end of methods */
};
/* clang-format on */

const struct method_table method_table = {rows, COUNT_OF(rows)};
