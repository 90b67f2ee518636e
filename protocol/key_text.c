#include "protocol/key_text.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* E2B's SDKs refuse a key that starts otherwise. */
#define E2B_PREFIX "e2b_"
#define CHECKSUM_DIGITS 8
#define RANDOM_DIGITS (KEY_TEXT_DIGITS - CHECKSUM_DIGITS)

#define FNV_BASIS 2166136261U
#define FNV_PRIME 16777619U

const char *key_text_digits(const char *text)
{
    size_t length = strlen(KEY_TEXT_PREFIX);

    if (strncmp(text, KEY_TEXT_PREFIX, length) != 0 && strncmp(text, E2B_PREFIX, length) != 0)
        return NULL;
    return strspn(text + length, "0123456789abcdef") >= KEY_TEXT_DIGITS ? text + length : NULL;
}

static uint32_t add(uint32_t sum, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        sum = (sum ^ (uint8_t)text[i]) * FNV_PRIME;
    return sum;
}

static void write_checksum(char *out, const char *digits, const char *task_id)
{
    uint32_t sum = add(add(FNV_BASIS, digits, RANDOM_DIGITS), task_id, strlen(task_id));

    snprintf(out, CHECKSUM_DIGITS + 1, "%08x", sum);
}

void key_text_mark_for_task(char *digits, const char *task_id)
{
    write_checksum(digits + RANDOM_DIGITS, digits, task_id);
}

bool key_text_is_for_task(const char *text, const char *task_id)
{
    const char *digits = key_text_digits(text);
    char checksum[CHECKSUM_DIGITS + 1];

    if (!digits)
        return false;
    write_checksum(checksum, digits, task_id);
    return strcmp(checksum, digits + RANDOM_DIGITS) == 0;
}
