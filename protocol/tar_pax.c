#include "protocol/tar_pax.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/memory.h"

static bool take_prefix(struct bytes *text, const char *prefix)
{
    size_t size = strlen(prefix);

    if (text->size < size || memcmp(text->data, prefix, size) != 0)
        return false;
    bytes_take(text, size);
    return true;
}

static bool take_digit(struct bytes *text, int *digit)
{
    if (text->size == 0 || *text->data < '0' || *text->data > '9')
        return false;
    *digit = *bytes_take(text, 1).data - '0';
    return true;
}

static bool take_number(struct bytes *text, int64_t *number)
{
    size_t size_before = text->size;

    *number = 0;
    for (int digit; take_digit(text, &digit);)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, digit, number))
            return false;
    return text->size < size_before;
}

static bool read_time(struct tar_pax *pax, struct bytes value)
{
    pax->time = value.size > 0 ? PAX_TIME_GIVEN : PAX_TIME_DELETED;
    if (value.size == 0)
        return true;

    bool is_negative = take_prefix(&value, "-");
    int64_t seconds;
    long fraction = 0;
    int digit;

    if (!take_number(&value, &seconds))
        return false;
    if (take_prefix(&value, "."))
        for (long unit = TAR_NANOSECONDS / 10; take_digit(&value, &digit); unit /= 10)
            fraction += digit * unit;
    if (is_negative && fraction > 0)
        pax->modified = (struct timespec){-seconds - 1, TAR_NANOSECONDS - fraction};
    else
        pax->modified = (struct timespec){is_negative ? -seconds : seconds, fraction};
    return value.size == 0;
}

static bool read_size(struct tar_pax *pax, struct bytes value)
{
    int64_t size;

    pax->has_size = take_number(&value, &size) && value.size == 0;
    pax->size = (uint64_t)size;
    return pax->has_size;
}

static bool read_name(char **name, struct bytes value)
{
    free(*name);
    *name = xstrndup((const char *)value.data, value.size);
    return strlen(*name) == value.size;
}

static bool read_record(struct tar_pax *pax, struct bytes record)
{
    if (take_prefix(&record, "GNU.sparse.")) {
        pax->is_sparse = true;
        return !take_prefix(&record, "name=") || read_name(&pax->name, record);
    }
    if (take_prefix(&record, "path="))
        return read_name(&pax->name, record);
    if (take_prefix(&record, "linkpath="))
        return read_name(&pax->target, record);
    if (take_prefix(&record, "size="))
        return read_size(pax, record);
    return !take_prefix(&record, "mtime=") || read_time(pax, record);
}

/* Each is "LENGTH KEYWORD=VALUE\n", and its length counts all of that. */
bool tar_pax_read(struct tar_pax *pax, struct bytes records)
{
    while (records.size > 0) {
        struct bytes peek = records;
        int64_t length;

        if (!take_number(&peek, &length) || (uint64_t)length > records.size)
            return false;

        struct bytes record = bytes_take(&records, (size_t)length);
        if (!take_number(&record, &length) || !take_prefix(&record, " ") || record.size == 0 ||
            record.data[--record.size] != '\n' || !read_record(pax, record))
            return false;
    }
    return true;
}

void tar_pax_clear(struct tar_pax *pax)
{
    free(pax->name);
    free(pax->target);
    *pax = (struct tar_pax){0};
}
