#include "client/lib/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct sandboxd_error {
    char *message;
    json_t *data; /* always has a string `kind` */
};

struct sandboxd_error *sandboxd_error_no_memory(void)
{
    static struct sandboxd_error no_memory = {.message = "the client is out of memory"};
    return &no_memory;
}

/* Takes both arguments, of which either may be a failed allocation. */
static struct sandboxd_error *assemble(char *message, json_t *data)
{
    struct sandboxd_error *error = message && data ? malloc(sizeof(*error)) : NULL;
    if (!error) {
        free(message);
        json_decref(data);
        return sandboxd_error_no_memory();
    }
    *error = (struct sandboxd_error){message, data};
    return error;
}

struct sandboxd_error *sandboxd_error_new(const char *kind, const char *format, ...)
{
    char *message;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0)
        message = NULL;
    va_end(arguments);

    bool retryable = strcmp(kind, "daemon_unavailable") == 0;
    return assemble(message, json_pack("{s:s, s:b}", "kind", kind, "retryable", retryable));
}

struct sandboxd_error *sandboxd_error_copy(const struct sandboxd_error *error)
{
    return assemble(strdup(error->message), json_deep_copy(error->data));
}

struct sandboxd_error *sandboxd_error_from_json(const json_t *object)
{
    const char *message = json_string_value(json_object_get(object, "message"));
    json_t *data = json_object_get(object, "data");
    if (!message || !json_is_string(json_object_get(data, "kind")))
        return sandboxd_error_new("protocol_error", "the peer sent an error without a kind: %s",
                                  message ? message : "it has no message either");
    return assemble(strdup(message), json_incref(data));
}

const char *sandboxd_error_kind(const struct sandboxd_error *error)
{
    return error->data ? json_string_value(json_object_get(error->data, "kind")) : "out_of_memory";
}

const char *sandboxd_error_message(const struct sandboxd_error *error)
{
    return error->message;
}

const json_t *sandboxd_error_data(const struct sandboxd_error *error)
{
    return error->data;
}

void sandboxd_error_free(struct sandboxd_error *error)
{
    if (!error || error == sandboxd_error_no_memory())
        return;
    free(error->message);
    json_decref(error->data);
    free(error);
}
