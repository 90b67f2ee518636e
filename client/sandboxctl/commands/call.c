#include <stdio.h>
#include <string.h>

#include "client/sandboxctl/relay.h"
#include "client/sandboxctl/report.h"

/* Of two keys with one name jansson keeps the last, which could drop a setting unseen. */
#define JSON_RULES (JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY)

static const struct flag flags[] = {COMMAND_TIMEOUT_FLAG, {0}};

static int read_params(const char *text, json_t **params)
{
    json_error_t problem;
    bool from_stdin = strcmp(text, "-") == 0;
    *params = from_stdin ? json_loadf(stdin, JSON_RULES, &problem)
                         : json_loads(text, JSON_RULES, &problem);
    if (!*params)
        return report_failure("the parameters are not valid JSON: %s, at line %d, column %d",
                              problem.text, problem.line, problem.column);
    if (!json_is_object(*params))
        return report_failure("the parameters must be a JSON object, as {\"task_id\": \"a\"}");
    if (from_stdin && json_is_true(json_object_get(*params, "stream_input")))
        return report_failure("`stream_input` needs standard input: give the JSON as an argument");
    return 0;
}

static int run(struct invocation *invocation)
{
    json_auto_t *params = NULL;
    if (read_params(invocation->operand_count > 1 ? invocation->operands[1] : "{}", &params))
        return STATUS_FAILED;
    flag_copy_values(flags, invocation->values, params);

    json_auto_t *result = NULL;
    struct relay relay = {invocation->operands[0], params, ENDPOINT_STDIN, ENDPOINT_STDOUT};
    int status = relay_run(invocation, &relay, &result);
    if (!status)
        report_json(result, !command_has(invocation, "json"));
    return status;
}

const struct command command_call = {
    .name = "call",
    .synopsis = "METHOD [JSON] [OPTIONS]",
    .summary = "call any method",
    .description = "Calls METHOD with the parameters in JSON, or for `-` in standard input, and\n"
                   "prints its result. `stream` and `stream_input` use the standard streams.",
    .examples = "  sandboxctl call rpc.discover\n"
                "  sandboxctl call exec '{\"task_id\": \"fix-42\", \"command\": \"ls\"}'\n",
    .flags = {flags},
    .min_operands = 1,
    .max_operands = 2,
    .run = run,
};
