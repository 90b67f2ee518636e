/* The methods of protocol/openrpc.json. Each handler is in its family's file. */
#pragma once

#include "daemon/rpc/message/method.h"

extern const struct method_table method_table;

/* make generate: handlers */
method_fn method_apply_patch;
method_fn method_authenticate;
method_fn method_build;
method_fn method_cancel;
method_fn method_cleanup;
method_fn method_clone_repo;
method_fn method_close_port;
method_fn method_close_watch;
method_fn method_connect;
method_fn method_create;
method_fn method_create_key;
method_fn method_delete_key;
method_fn method_delete_snapshot;
method_fn method_diff;
method_fn method_disk_usage;
method_fn method_events;
method_fn method_exec;
method_fn method_follow;
method_fn method_fork;
method_fn method_input;
method_fn method_inspect;
method_fn method_list;
method_fn method_list_contexts;
method_fn method_list_dir;
method_fn method_list_keys;
method_fn method_list_persistent;
method_fn method_list_processes;
method_fn method_list_snapshots;
method_fn method_make_dir;
method_fn method_make_link;
method_fn method_metrics;
method_fn method_move;
method_fn method_open_port;
method_fn method_open_watch;
method_fn method_pause;
method_fn method_prewarm;
method_fn method_read_archive;
method_fn method_read_file;
method_fn method_read_watch;
method_fn method_remove;
method_fn method_remove_context;
method_fn method_resize;
method_fn method_restart_context;
method_fn method_resume;
method_fn method_discover;
method_fn method_run_code;
method_fn method_run_tests;
method_fn method_signal;
method_fn method_snapshot;
method_fn method_spawn;
method_fn method_stat;
method_fn method_status;
method_fn method_stop;
method_fn method_update;
method_fn method_watch;
method_fn method_write_archive;
method_fn method_write_file;
/* end of handlers */
