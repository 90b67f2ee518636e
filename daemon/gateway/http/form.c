#include "daemon/gateway/http/form.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/gateway/http/exchange_private.h"

#define FORM_TYPE "multipart/form-data"
#define BUFFER_SIZE ((size_t)64 << 10)
#define QUOTE "%22"

struct form {
    struct MHD_PostProcessor *parser;
    const char *field;
    const struct form_handler *handler;
    void *context;
    char *empty_name; /* of the current file, while it has no content */
};

/* Clients escape a name's quotes as browsers do, and its backslashes as in a header. */
static char *unescape(const char *name)
{
    char *plain = xstrdup(name), *end = plain;

    for (const char *at = name; *at; at++) {
        if (strncmp(at, QUOTE, strlen(QUOTE)) == 0) {
            *end++ = '"';
            at += strlen(QUOTE) - 1;
        } else {
            *end++ = *at;
            at += at[0] == '\\' && at[1] == '\\';
        }
    }
    *end = '\0';
    return plain;
}

/* The library may tell of a file with no bytes first, and then again from the same offset. */
static enum MHD_Result on_part(void *context, enum MHD_ValueKind kind, const char *field,
                               const char *name, const char *type, const char *encoding,
                               const char *data, uint64_t offset, size_t size)
{
    struct form *form = context;
    AUTO_FREE char *earlier = TAKE(form->empty_name);

    (void)kind;
    (void)type;
    (void)encoding;
    if (!field || strcmp(field, form->field) != 0)
        return MHD_YES;

    AUTO_FREE char *plain = unescape(name ? name : "");
    if (offset == 0 && (!earlier || strcmp(earlier, plain) != 0))
        form->handler->file(form->context, plain);
    if (size > 0)
        form->handler->content(form->context, (struct bytes){(const uint8_t *)data, size});
    else if (offset == 0)
        form->empty_name = TAKE(plain);
    return MHD_YES;
}

struct form *form_new(struct exchange *exchange, const char *field,
                      const struct form_handler *handler, void *context)
{
    const char *type = exchange_header(exchange, "Content-Type");

    if (!type || strncasecmp(type, FORM_TYPE, strlen(FORM_TYPE)) != 0)
        return NULL;

    AUTO_FREE struct form *form = xmalloc(sizeof(*form));
    *form = (struct form){.field = field, .handler = handler, .context = context};
    form->parser =
        MHD_create_post_processor(exchange->peer->connection, BUFFER_SIZE, on_part, form);
    return form->parser ? TAKE(form) : NULL;
}

bool form_feed(struct form *form, struct bytes bytes)
{
    return MHD_post_process(form->parser, (const char *)bytes.data, bytes.size) == MHD_YES;
}

bool form_end(struct form *form)
{
    if (!form)
        return false;

    bool is_whole = MHD_destroy_post_processor(form->parser) == MHD_YES;
    free(form->empty_name);
    free(form);
    return is_whole;
}
