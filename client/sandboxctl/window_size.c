#include "client/sandboxctl/window_size.h"

#include <string.h>

#include "client/lib/request.h"
#include "client/sandboxctl/report.h"
#include "client/sandboxctl/terminal.h"

static json_t *describe_size(struct winsize size)
{
    return xcheck(json_pack("{s:i, s:i}", "rows", size.ws_row, "cols", size.ws_col));
}

json_t *window_param(void)
{
    return describe_size(terminal_size());
}

struct window window_of_param(const json_t *tty)
{
    return (struct window){
        .size.ws_row = (unsigned short)json_integer_value(json_object_get(tty, "rows")),
        .size.ws_col = (unsigned short)json_integer_value(json_object_get(tty, "cols")),
    };
}

void window_update(struct window *window, struct sandboxd *client,
                   const struct sandboxd_request *request)
{
    struct winsize size = terminal_size();
    if (size.ws_row == window->size.ws_row && size.ws_col == window->size.ws_col)
        return;
    window->size = size;

    json_auto_t *params = describe_size(size);
    json_object_set_new(params, "request", json_integer(request->id));
    sandboxd_request_free(window->resize);
    /* A failure of the connection also ends `request`, and is reported from there. */
    sandboxd_error_free(sandboxd_start(client, "resize", params, NULL, NULL, &window->resize));
}

/* A call that ended before its `resize` came has its own answer, which tells the rest. */
static bool is_refusal(const struct sandboxd_error *error)
{
    const char *kind = sandboxd_error_kind(error);
    return strcmp(kind, "not_found") != 0 && strcmp(kind, "connection_lost") != 0;
}

void window_close(struct window *window)
{
    bool answered = window->resize && sandboxd_request_done(window->resize);
    struct sandboxd_error *error = answered ? sandboxd_request_wait(window->resize, NULL) : NULL;
    if (error && is_refusal(error))
        report_note("the terminal was not resized: %s", sandboxd_error_message(error));
    sandboxd_error_free(error);
    sandboxd_request_free(window->resize);
    window->resize = NULL;
}
