/*
 * How a key is spelled: a prefix, and random hexadecimal digits.
 *
 * The last digits of a task's key are a checksum of the others and the task's id. That proves
 * nothing, but once the key has ended, it tells a client whose sandbox is gone from one that has
 * the wrong key.
 */
#pragma once

#include <stdbool.h>

#define KEY_TEXT_PREFIX "sbx_"
#define KEY_TEXT_DIGITS 48

/* If `text` starts with a key: its digits, which other text may follow. Else NULL. */
const char *key_text_digits(const char *text);

/* Replaces the last of KEY_TEXT_DIGITS digits with the checksum. */
void key_text_mark_for_task(char *digits, const char *task_id);
bool key_text_is_for_task(const char *text, const char *task_id);
