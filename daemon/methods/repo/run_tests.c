/*
 * run_tests. The scratch folder gets a launcher, a plugin and the ids, and the plugin leaves its
 * records there as each test ends, so that they outlast a kill.
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/methods/guest/command.h"
#include "daemon/methods/repo/git.h"
#include "daemon/methods/repo/test_report.h"
#include "protocol/embed.h"
#include "protocol/message.h"

#define MAX_RECORDS ((uint64_t)32 << 20)
#define MAX_IDS 131072
#define LAUNCHER "launch.py"

struct bytes pytest_launcher_text(void);
struct bytes pytest_plugin_text(void);

EMBED_FILE(pytest_launcher_text, "daemon/methods/repo/pytest_launcher.py")
EMBED_FILE(pytest_plugin_text, "daemon/methods/repo/pytest_plugin.py")

static const char *const pythons[] = {"python", "python3"};

struct test_run {
    struct test_ids ids;
    size_t python; /* which of them is being tried */
    json_t *ending;
    struct buffer output;
};

static const char *user_of(const struct sequence *sequence)
{
    return call_string(sequence_call(sequence), "user", NULL);
}

static char *scratch_file(struct sequence *sequence, const char *name)
{
    return xasprintf("%s/%s", sequence_scratch(sequence, user_of(sequence)), name);
}

static void on_records(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    const struct test_run *run = state;
    struct call *call = sequence_call(sequence);
    const char *obstacle = test_report_obstacle(outcome->out);

    if (obstacle) {
        sequence_fail(sequence, error_new(ERROR_UNSUPPORTED, "%s", obstacle));
        return;
    }
    if (outcome->error && !step_is_missing(outcome)) {
        sequence_fail(sequence, error_copy(outcome->error));
        return;
    }

    json_t *answer = test_report_new(outcome->out, &run->ids, call_boolean(call, "strict", false));
    json_object_update(answer, run->ending);
    if (!call_boolean(call, "stream", false))
        call_attach_bytes(call, "output", buffer_bytes(&run->output));
    sequence_answer(sequence, answer);
}

static void keep_ending(struct test_run *run, const struct outcome *outcome, bool streamed)
{
    double elapsed = (double)message_number(outcome->result, FIELD_ELAPSED, 0) / 1e6;

    run->ending = command_ending(outcome->result, outcome->why);
    json_object_update_new(run->ending, json_pack("{sf so}", "elapsed", elapsed, "limits_hit",
                                                  command_limits_hit(outcome->result)));
    if (!streamed && outcome->out_written > outcome->out.size)
        command_mark_gap(&run->output, outcome->out, STEP_DEFAULT_MAX_OUTPUT, outcome->out_written);
    else
        buffer_append(&run->output, outcome->out.data, outcome->out.size);
}

static void launch(struct sequence *sequence, void *state, const struct outcome *outcome);

static void on_ended(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    struct test_run *run = state;
    struct call *call = sequence_call(sequence);
    AUTO_FREE char *records = scratch_file(sequence, "records");
    bool started = !message_has(outcome->result, FIELD_ERRNO);

    if (outcome->interrupted && (outcome->why == CALL_CANCELLED || !started)) {
        sequence_fail(sequence, call_interrupt_error(call, outcome->why));
    } else if (started) {
        keep_ending(run, outcome, call_boolean(call, "stream", false));
        sequence_run(sequence,
                     &(struct step){OPERATION_READ_FILE, user_of(sequence), .path = records,
                                    .max_output = MAX_RECORDS, .may_fail = true,
                                    .survives_interrupt = true},
                     on_records);
    } else if (++run->python < COUNT_OF(pythons)) {
        launch(sequence, run, outcome);
    } else {
        git_check_ran(sequence, outcome, "python");
    }
}

static void launch(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    const struct test_run *run = state;
    const struct call *call = sequence_call(sequence);
    AUTO_FREE char *launcher = scratch_file(sequence, LAUNCHER);
    struct step step = {
        .user = user_of(sequence),
        .argv = WORDS(pythons[run->python], launcher),
        .arguments = json_object_get(call_params(call), "args"),
        .cwd = git_path(sequence),
        .session = call_string(call, "session", NULL),
        .env = json_object_get(call_params(call), "env"),
        .merge_stderr = true,
        .streams = call_boolean(call, "stream", false),
        .survives_interrupt = true,
    };

    (void)outcome;
    sequence_run(sequence, &step, on_ended);
}

static void put(struct sequence *sequence, const char *name, struct bytes content,
                sequence_next *next)
{
    AUTO_FREE char *path = scratch_file(sequence, name);

    sequence_run(sequence,
                 &(struct step){OPERATION_WRITE_FILE, user_of(sequence), content, .path = path},
                 next);
}

static void append_ids(struct buffer *text, const json_t *ids)
{
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const json_t *id = json_array_get(ids, i);

        buffer_append(text, json_string_value(id), json_string_length(id) + 1);
    }
}

static void put_ids(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    const struct test_run *run = state;
    AUTO_BUFFER struct buffer text = {0};

    (void)outcome;
    append_ids(&text, run->ids.tests);
    append_ids(&text, run->ids.fail_to_pass);
    append_ids(&text, run->ids.pass_to_pass);
    put(sequence, "ids", buffer_bytes(&text), launch);
}

static void put_strict(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    if (call_boolean(sequence_call(sequence), "strict", false))
        put(sequence, "strict", (struct bytes){0}, put_ids);
    else
        put_ids(sequence, state, outcome);
}

static void put_plugin(struct sequence *sequence, void *state, const struct outcome *outcome)
{
    (void)state;
    (void)outcome;
    put(sequence, "_sandboxd_plugin.py", pytest_plugin_text(), put_strict);
}

static void begin(struct sequence *sequence, void *state)
{
    const struct test_run *run = state;
    struct command_record *record = sequence_record(sequence, "pytest");

    command_record_add_words(record, json_object_get(call_params(sequence_call(sequence)), "args"));
    command_record_add_words(record, run->ids.tests);
    command_record_add_words(record, run->ids.fail_to_pass);
    command_record_add_words(record, run->ids.pass_to_pass);
    put(sequence, LAUNCHER, pytest_launcher_text(), put_plugin);
}

static void release(void *state)
{
    struct test_run *run = state;

    json_decref(run->ids.tests);
    json_decref(run->ids.fail_to_pass);
    json_decref(run->ids.pass_to_pass);
    json_decref(run->ending);
    buffer_clear(&run->output);
    free(run);
}

static bool is_list_of_ids(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *id = json_array_get(list, i);

        if (json_string_length(id) == 0 || strlen(json_string_value(id)) < json_string_length(id))
            return false;
    }
    return json_is_array(list) && json_array_size(list) <= MAX_IDS;
}

/* SWE-bench's files hold a list as JSON in a string. */
static struct error *read_ids(const struct call *call, const char *name, json_t **ids)
{
    json_t *value = json_object_get(call_params(call), name);

    *ids = json_is_string(value)
               ? json_loadb(json_string_value(value), json_string_length(value), 0, NULL)
               : json_incref(value);
    if (!value || is_list_of_ids(*ids))
        return NULL;
    return error_param(ERROR_INVALID_PARAMS, name,
                       "`%s` must be a list of up to %d test ids, none of them empty", name,
                       MAX_IDS);
}

struct call_status method_run_tests(struct call *call, void *context)
{
    static const struct sequence_kind kind = {begin, release, .runs_commands = true};
    struct test_run *run = xcalloc(1, sizeof(*run));
    struct error *error;

    if ((error = read_ids(call, "tests", &run->ids.tests)) ||
        (error = read_ids(call, "fail_to_pass", &run->ids.fail_to_pass)) ||
        (error = read_ids(call, "pass_to_pass", &run->ids.pass_to_pass))) {
        release(run);
        return call_fail(call, error);
    }
    return sequence_start(call, context, &kind, run);
}
