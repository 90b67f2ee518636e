#include "daemon/gateway/e2b/envd/process_events.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/base64.h"

#define SIGNAL_EXIT_CODE 128
#define BEFORE_DATA "{\"event\":{\"data\":{\"%s\":\""
#define AFTER_DATA "\"}}}"

static bool is_noted(const struct connect *call, const char *name)
{
    return json_is_true(json_object_get(call->notes, name));
}

/* Put together by hand, since a flood should not be copied and checked as JSON. */
static void on_output(void *context, const char *stream, struct bytes bytes)
{
    struct connect *call = context;
    AUTO_FREE char *before =
        xasprintf(BEFORE_DATA, is_noted(call, "has_terminal") ? "pty" : stream);
    AUTO_BUFFER struct buffer event = {0};

    buffer_append(&event, before, strlen(before));

    uint8_t *room = buffer_reserve(&event, base64_encoded_size(bytes.size) + strlen(AFTER_DATA));
    event.size += base64_encode(bytes.data, bytes.size, (char *)room);
    buffer_append(&event, AFTER_DATA, strlen(AFTER_DATA));
    connect_send_text(call, buffer_bytes(&event));
}

/* In Go's words, which are what programs have seen from envd. */
static char *describe_end(int exit_code, bool is_signaled)
{
    if (!is_signaled)
        return xasprintf("exit status %d", exit_code);

    char *status = xasprintf("signal: %s", strsignal(exit_code - SIGNAL_EXIT_CODE));
    char *name = strchr(status, ' ') + 1;

    *name = (char)tolower(*name);
    return status;
}

static void send_end(struct connect *call, const json_t *ending, bool is_signaled)
{
    int exit_code = (int)json_integer_value(json_object_get(ending, "exit_code"));
    const char *limit = json_string_value(json_array_get(json_object_get(ending, "limits_hit"), 0));
    AUTO_FREE char *status = describe_end(exit_code, is_signaled);
    json_t *error = exit_code == 0 ? NULL
                    : limit ? json_sprintf("%s; the sandbox ran into its %s limit", status, limit)
                            : json_string(status);

    connect_send(call, json_pack("{s{s{si sb ss so*}}}", "event", "end", "exitCode",
                                 is_signaled ? -1 : exit_code, "exited", !is_signaled, "status",
                                 status, "error", error));
    connect_end(call);
}

static void on_ended(void *context, json_t *ending, const struct error *error)
{
    struct connect *call = context;
    const char *reason = json_string_value(json_object_get(ending, "reason"));
    json_int_t dropped = json_integer_value(json_object_get(ending, "dropped"));

    if (error)
        connect_fail(call, error);
    else if (dropped > 0 && is_noted(call, "is_new"))
        connect_refuse(call, "data_loss",
                       "%" JSON_INTEGER_FORMAT " bytes of the command's output were lost", dropped);
    else if (!reason)
        connect_refuse(call, "unavailable", "the process was lost sight of; connect to it again");
    else if (strcmp(reason, "timeout") == 0)
        connect_refuse(call, "deadline_exceeded", "the command was killed at its timeout");
    else
        send_end(call, ending, strcmp(reason, "signaled") == 0);
}

void process_events_start(struct connect *call, const json_t *process, bool has_terminal,
                          bool is_new)
{
    static const struct session_call_handler handler = {on_ended, on_output};

    json_object_update_new(call->notes,
                           json_pack("{sb sb}", "has_terminal", has_terminal, "is_new", is_new));
    connect_listen(call, "follow",
                   json_pack("{sO sb ss sb}", "process", json_object_get(process, "process"),
                             "stream", true, "encoding", "raw", "unread", !is_new),
                   &handler);
    connect_send(
        call, json_pack("{s{s{sO*}}}", "event", "start", "pid", json_object_get(process, "pid")));
    connect_keep_alive(call, "{\"event\":{\"keepalive\":{}}}");
}
