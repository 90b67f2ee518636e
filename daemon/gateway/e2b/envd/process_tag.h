/*
 * What envd would remember of a process, kept as its `tag` in the sandbox. A process with no such
 * tag was not started through this API, which does not show it. Pure.
 */
#pragma once

#include <jansson.h>

/* A new string, from a StartRequest. What does not fit is cut short or left out. */
json_t *process_tag_make(const json_t *request);

/* A new object with `config`, and perhaps `tag` and `pty`, from one of `list_processes`; or NULL.
 */
json_t *process_tag_read(const json_t *process);
