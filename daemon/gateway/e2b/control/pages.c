#include "daemon/gateway/e2b/control/pages.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PAGE_SIZE 100

struct entry {
    char *token; /* its key in hexadecimal, which sorts as the key does and fits in a header */
    json_t *item;
};

static int order(const char *one, const char *other, bool is_descending)
{
    return is_descending ? strcmp(other, one) : strcmp(one, other);
}

static int compare(const void *one, const void *other, void *is_descending)
{
    return order(((const struct entry *)one)->token, ((const struct entry *)other)->token,
                 *(bool *)is_descending);
}

static char *token_of(const char *key)
{
    size_t size = 2 * strlen(key) + 1;
    char *token = xcalloc(size, 1);

    for (size_t i = 0; key[i]; i++)
        snprintf(token + 2 * i, size - 2 * i, "%02x", (uint8_t)key[i]);
    return token;
}

static json_t *take_page(struct exchange *exchange, const json_t *items, bool is_descending,
                         const char *after, size_t limit)
{
    AUTO_FREE struct entry *entries = xcalloc(json_object_size(items) + 1, sizeof(*entries));
    json_t *page = xcheck(json_array()), *item;
    size_t count = 0, first = 0;
    const char *key;

    json_object_foreach((json_t *)items, key, item)
        entries[count++] = (struct entry){token_of(key), item};
    qsort_r(entries, count, sizeof(*entries), compare, &is_descending);
    while (after && first < count && order(entries[first].token, after, is_descending) <= 0)
        first++;
    if (count - first > limit)
        exchange_add_header(exchange, "X-Next-Token", entries[first + limit - 1].token);
    for (size_t i = 0; i < count; i++) {
        if (i >= first && i - first < limit)
            json_array_append(page, entries[i].item);
        free(entries[i].token);
    }
    return page;
}

void pages_answer(struct request *request, const json_t *items, bool is_descending)
{
    struct exchange *exchange = request->exchange;
    const char *after = exchange_parameter(exchange, "nextToken");
    const char *text = exchange_parameter(exchange, "limit");
    unsigned long limit = text ? strtoul(text, NULL, 10) : MAX_PAGE_SIZE;

    if (limit == 0 || (text && text[strspn(text, "0123456789")]))
        request_refuse(request, error_new(ERROR_INVALID_PARAMS, "`limit` must be 1 or more"));
    else if (after && after[strspn(after, "0123456789abcdef")])
        request_refuse(
            request, error_new(ERROR_INVALID_PARAMS, "`nextToken` must come from an earlier page"));
    else
        exchange_respond_json(exchange, MHD_HTTP_OK,
                              take_page(exchange, items, is_descending,
                                        after && *after ? after : NULL,
                                        limit < MAX_PAGE_SIZE ? limit : MAX_PAGE_SIZE));
}
