/* Turns the records that pytest_plugin.py wrote, which may be hostile, into run_tests' result. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "protocol/buffer.h"

/* The ids that a call names. Each is an array of strings, or NULL. */
struct test_ids {
    json_t *tests;
    json_t *fail_to_pass;
    json_t *pass_to_pass;
};

/* The reason why pytest could not be run at all, as a string in `records`, or NULL. */
const char *test_report_obstacle(struct bytes records);

/* A new object of `tests` and `all_passed`, and with either list, the grades and `resolved`. */
json_t *test_report_new(struct bytes records, const struct test_ids *ids, bool strict);
