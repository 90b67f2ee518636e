#include "protocol/error.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/text.h"

/* A sentence may quote its caller at any length. The cause is at its start, the remedy at its end.
 */
#define MAX_MESSAGE_SIZE 2048
#define ELLIPSIS " ... "
#define KEPT_SIZE ((MAX_MESSAGE_SIZE - strlen(ELLIPSIS)) / 2)

static bool is_inside_character(const char *text)
{
    return ((unsigned char)*text & 0xc0) == 0x80;
}

static char *make_sentence(const char *text)
{
    AUTO_FREE char *whole = text_repair(text);
    size_t size = strlen(whole);

    for (char *c = whole; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = ' ';
    if (size <= MAX_MESSAGE_SIZE)
        return TAKE(whole);

    const char *head_end = whole + KEPT_SIZE;
    const char *tail = whole + size - KEPT_SIZE;

    while (is_inside_character(head_end))
        head_end--;
    while (is_inside_character(tail))
        tail++;
    return xasprintf("%.*s" ELLIPSIS "%s", (int)(head_end - whole), whole, tail);
}

PRINTF_LIKE(2, 0)
static struct error *make_error(enum error_kind kind, const char *format, va_list arguments)
{
    AUTO_FREE char *text = xvasprintf(format, arguments);
    struct error *error = xmalloc(sizeof(*error));

    *error = (struct error){
        .kind = kind,
        .retryable = kind == ERROR_CAPACITY || kind == ERROR_ENGINE_UNAVAILABLE,
        .message = make_sentence(text),
        .data = xcheck(json_object()),
    };
    return error;
}

struct error *error_new(enum error_kind kind, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    struct error *error = make_error(kind, format, arguments);
    va_end(arguments);
    return error;
}

struct error *error_param(enum error_kind kind, const char *param, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    struct error *error = make_error(kind, format, arguments);
    va_end(arguments);

    AUTO_FREE char *name = param ? make_sentence(param) : NULL;

    return name ? error_with(error, "param", text_to_json(name)) : error;
}

struct error *error_with(struct error *error, const char *key, json_t *value)
{
    json_object_set_new(error->data, key, value);
    return error;
}

struct error *error_copy(const struct error *error)
{
    if (!error)
        return NULL;

    struct error *copy = xmalloc(sizeof(*copy));

    *copy = *error;
    copy->message = xstrdup(error->message);
    copy->data = xcheck(json_deep_copy(error->data));
    return copy;
}

void error_free(struct error *error)
{
    if (!error)
        return;
    json_decref(error->data);
    free(error->message);
    free(error);
}

void error_free_at(struct error **error)
{
    error_free(TAKE(*error));
}

const char *error_kind_name(enum error_kind kind)
{
    switch (kind) {
    case ERROR_PARSE_ERROR:
        return "parse_error";
    case ERROR_INVALID_REQUEST:
        return "invalid_request";
    case ERROR_METHOD_NOT_FOUND:
        return "method_not_found";
    case ERROR_INVALID_PARAMS:
        return "invalid_params";
    case ERROR_TASK_NOT_FOUND:
        return "task_not_found";
    case ERROR_CONFLICT:
        return "conflict";
    case ERROR_FORBIDDEN:
        return "forbidden";
    case ERROR_CAPACITY:
        return "capacity";
    case ERROR_TOO_LARGE:
        return "too_large";
    case ERROR_DEADLINE_EXCEEDED:
        return "deadline_exceeded";
    case ERROR_CANCELLED:
        return "cancelled";
    case ERROR_ENGINE_UNAVAILABLE:
        return "engine_unavailable";
    case ERROR_ENGINE_ERROR:
        return "engine_error";
    case ERROR_IMAGE_NOT_FOUND:
        return "image_not_found";
    case ERROR_SANDBOX_LOST:
        return "sandbox_lost";
    case ERROR_FILE_ERROR:
        return "file_error";
    case ERROR_NOT_FOUND:
        return "not_found";
    case ERROR_UNSUPPORTED:
        return "unsupported";
    case ERROR_GIT_ERROR:
        return "git_error";
    case ERROR_UNAUTHENTICATED:
        return "unauthenticated";
    case ERROR_NOT_READY:
        return "not_ready";
    case ERROR_INTERNAL:
        break;
    }
    return "internal";
}

json_t *error_to_json(const struct error *error)
{
    json_t *data = xcheck(json_pack("{s:s, s:b}", "kind", error_kind_name(error->kind), "retryable",
                                    error->retryable));

    json_object_update_missing(data, error->data);
    return xcheck(json_pack("{s:i, s:o, s:o}", "code", (int)error->kind, "message",
                            text_to_json(error->message), "data", data));
}

const char *error_errno_name(int number)
{
    const char *name = number > 0 ? strerrorname_np(number) : NULL;

    return name ? name : "EUNKNOWN";
}
