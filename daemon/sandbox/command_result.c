#include "daemon/sandbox/command_result.h"

#include <errno.h>

#include "protocol/message.h"

/* As timeout(1) and the shells have them. */
enum {
    EXIT_TIMEOUT = 124,
    EXIT_CANNOT_RUN = 126,
    EXIT_MISSING = 127,
    EXIT_SIGNALED = 128,
    EXIT_CANCELLED = 130,
};

static json_t *ending(int exit_code, const char *reason)
{
    return json_pack("{si ss}", "exit_code", exit_code, "reason", reason);
}

json_t *command_killed(enum call_interrupt why)
{
    return why == CALL_DEADLINE ? ending(EXIT_TIMEOUT, "timeout")
                                : ending(EXIT_CANCELLED, "cancelled");
}

json_t *command_ending(struct bytes result, enum call_interrupt why)
{
    if (message_has(result, FIELD_ERRNO)) {
        int number = (int)message_number(result, FIELD_ERRNO, 0);
        json_t *object = ending(number == ENOENT ? EXIT_MISSING : EXIT_CANNOT_RUN, "not_started");

        json_object_set_new(object, "errno", json_string(error_errno_name(number)));
        return object;
    }
    if (message_has(result, FIELD_KILLED))
        return command_killed(why);
    if (message_has(result, FIELD_SIGNAL))
        return ending(EXIT_SIGNALED + (int)(message_number(result, FIELD_SIGNAL, 0) & 0x7f),
                      "signaled");
    return ending((int)(message_number(result, FIELD_EXIT_CODE, UINT8_MAX) & UINT8_MAX), "exited");
}

json_t *command_limits_hit(struct bytes result)
{
    static const struct {
        enum limit bit;
        const char *name;
    } limits[] = {{LIMIT_MEMORY, "memory"}, {LIMIT_PIDS, "pids"}, {LIMIT_DISK, "disk"}};
    uint64_t hit = message_number(result, FIELD_LIMITS, 0);
    json_t *names = json_array();

    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (hit & limits[i].bit)
            json_array_append_new(names, json_string(limits[i].name));
    return names;
}
