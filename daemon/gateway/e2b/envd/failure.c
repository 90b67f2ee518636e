#include "daemon/gateway/e2b/envd/failure.h"

#include <microhttpd.h>
#include <string.h>

static bool has_field(const struct error *error, const char *key, const char *value)
{
    const char *found = error ? json_string_value(json_object_get(error->data, key)) : NULL;

    return found && strcmp(found, value) == 0;
}

bool failure_has_errno(const struct error *error, const char *name)
{
    return has_field(error, "errno", name);
}

static const char *code_of_file_error(const struct error *error)
{
    static const char *const codes[][2] = {
        {"ENOENT", "not_found"},          {"EACCES", "permission_denied"},
        {"EPERM", "permission_denied"},   {"EROFS", "permission_denied"},
        {"EISDIR", "invalid_argument"},   {"ENOTDIR", "invalid_argument"},
        {"EINVAL", "invalid_argument"},   {"ENAMETOOLONG", "invalid_argument"},
        {"ERANGE", "invalid_argument"},   {"EEXIST", "invalid_argument"},
        {"ELOOP", "failed_precondition"}, {"ENOTEMPTY", "failed_precondition"},
    };

    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (failure_has_errno(error, codes[i][0]))
            return codes[i][1];
    return "internal";
}

/* After `unavailable`, the SDKs ask /health whether the sandbox still runs. */
const char *failure_code(const struct error *error)
{
    switch (error->kind) {
    case ERROR_FILE_ERROR:
        return code_of_file_error(error);
    case ERROR_PARSE_ERROR:
    case ERROR_INVALID_REQUEST:
    case ERROR_INVALID_PARAMS:
    case ERROR_TOO_LARGE:
        return "invalid_argument";
    case ERROR_UNSUPPORTED:
        return has_field(error, "param", "user") ? "unauthenticated" : "unimplemented";
    case ERROR_UNAUTHENTICATED:
        return "unauthenticated";
    case ERROR_FORBIDDEN:
        return "permission_denied";
    case ERROR_NOT_FOUND:
        return "not_found";
    case ERROR_CAPACITY:
        return "resource_exhausted";
    case ERROR_DEADLINE_EXCEEDED:
        return "deadline_exceeded";
    case ERROR_CANCELLED:
    case ERROR_TASK_NOT_FOUND:
    case ERROR_SANDBOX_LOST:
    case ERROR_ENGINE_UNAVAILABLE:
        return "unavailable";
    default:
        return "internal";
    }
}

unsigned failure_status_of_code(const char *code)
{
    static const struct {
        const char *code;
        unsigned status;
    } statuses[] = {
        {"invalid_argument", MHD_HTTP_BAD_REQUEST},
        {"failed_precondition", MHD_HTTP_BAD_REQUEST},
        {"unauthenticated", MHD_HTTP_UNAUTHORIZED},
        {"permission_denied", MHD_HTTP_FORBIDDEN},
        {"not_found", MHD_HTTP_NOT_FOUND},
        {"already_exists", MHD_HTTP_CONFLICT},
        {"resource_exhausted", MHD_HTTP_TOO_MANY_REQUESTS},
        {"unimplemented", MHD_HTTP_NOT_IMPLEMENTED},
        {"unavailable", MHD_HTTP_SERVICE_UNAVAILABLE},
        {"deadline_exceeded", MHD_HTTP_GATEWAY_TIMEOUT},
    };

    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (strcmp(code, statuses[i].code) == 0)
            return statuses[i].status;
    return MHD_HTTP_INTERNAL_SERVER_ERROR;
}

/* A 404 would be taken for a missing file, so a missing sandbox is 502, as behind E2B's proxy. */
void failure_send(struct request *request, const struct error *error)
{
    AUTO_ERROR struct error *shown = target_explain(&request->target, error);
    unsigned status = failure_status_of_code(failure_code(shown));

    if (failure_has_errno(error, "ENOSPC") || failure_has_errno(error, "EDQUOT"))
        status = MHD_HTTP_INSUFFICIENT_STORAGE;
    else if (status == MHD_HTTP_SERVICE_UNAVAILABLE && shown->kind != ERROR_ENGINE_UNAVAILABLE)
        status = MHD_HTTP_BAD_GATEWAY;
    refusal_send(request->exchange, status, shown);
}
