#include "daemon/settings/capability.h"

#include <linux/capability.h>
#include <string.h>
#include <strings.h>

#define NAMED(name) [CAP_##name] = #name

static const char *const names_by_number[] = {
    NAMED(CHOWN),
    NAMED(DAC_OVERRIDE),
    NAMED(DAC_READ_SEARCH),
    NAMED(FOWNER),
    NAMED(FSETID),
    NAMED(KILL),
    NAMED(SETGID),
    NAMED(SETUID),
    NAMED(SETPCAP),
    NAMED(LINUX_IMMUTABLE),
    NAMED(NET_BIND_SERVICE),
    NAMED(NET_BROADCAST),
    NAMED(NET_ADMIN),
    NAMED(NET_RAW),
    NAMED(IPC_LOCK),
    NAMED(IPC_OWNER),
    NAMED(SYS_MODULE),
    NAMED(SYS_RAWIO),
    NAMED(SYS_CHROOT),
    NAMED(SYS_PTRACE),
    NAMED(SYS_PACCT),
    NAMED(SYS_ADMIN),
    NAMED(SYS_BOOT),
    NAMED(SYS_NICE),
    NAMED(SYS_RESOURCE),
    NAMED(SYS_TIME),
    NAMED(SYS_TTY_CONFIG),
    NAMED(MKNOD),
    NAMED(LEASE),
    NAMED(AUDIT_WRITE),
    NAMED(AUDIT_CONTROL),
    NAMED(SETFCAP),
    NAMED(MAC_OVERRIDE),
    NAMED(MAC_ADMIN),
    NAMED(SYSLOG),
    NAMED(WAKE_ALARM),
    NAMED(BLOCK_SUSPEND),
    NAMED(AUDIT_READ),
    NAMED(PERFMON),
    NAMED(BPF),
    NAMED(CHECKPOINT_RESTORE),
};

#define EVERY_CAPABILITY ((UINT64_C(1) << COUNT_OF(names_by_number)) - 1)

const char *capability_name(unsigned number)
{
    return number < COUNT_OF(names_by_number) ? names_by_number[number] : NULL;
}

int capability_number(const char *name)
{
    if (!strncasecmp(name, "CAP_", strlen("CAP_")))
        name += strlen("CAP_");
    for (size_t i = 0; i < COUNT_OF(names_by_number); i++)
        if (!strcasecmp(name, names_by_number[i]))
            return (int)i;
    return -1;
}

uint64_t capability_mask(const json_t *names)
{
    uint64_t mask = 0;

    for (size_t i = 0; i < json_array_size(names); i++) {
        int number = capability_number(json_string_value(json_array_get(names, i)));

        if (number >= 0)
            mask |= UINT64_C(1) << number;
    }
    return mask;
}

json_t *capability_names(uint64_t mask)
{
    json_t *names = xcheck(json_array());

    for (unsigned number = 0; capability_name(number); number++)
        if (mask >> number & 1)
            json_array_append_new(names, value_new_text(capability_name(number)));
    return names;
}

static bool has_all(const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (!strcmp(json_string_value(json_array_get(names, i)), "ALL"))
            return true;
    return false;
}

struct capability_sets capability_change(struct capability_sets sets, const json_t *add,
                                         const json_t *drop)
{
    uint64_t start = has_all(drop) ? 0 : has_all(add) ? EVERY_CAPABILITY : sets.held;
    uint64_t dropped = capability_mask(drop);
    uint64_t held = (start | capability_mask(add)) & ~dropped;

    return (struct capability_sets){held, (sets.held | sets.dropped | dropped) & ~held};
}

static struct error *parse_capability(const char *name, const json_t *value, json_t **result)
{
    const char *text;
    struct error *error = value_get_text(name, value, &text);

    if (error)
        return error;

    int number = capability_number(text);
    if (number < 0 && strcasecmp(text, "ALL") != 0)
        return value_error(name,
                           "cannot take `%s`: give `ALL` or a name from capabilities(7), such as "
                           "`NET_RAW`",
                           text);
    *result = value_new_text(number < 0 ? "ALL" : names_by_number[number]);
    return NULL;
}

const struct value_kind capability_list = {.shape = SHAPE_SET, .parse = parse_capability};
