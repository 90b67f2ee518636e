/* Text of unknown origin, made fit for JSON: each invalid sequence becomes U+FFFD. */
#pragma once

#include <jansson.h>

#include "protocol/buffer.h"

/* The caller frees the result. */
char *text_repair(const char *text);

/* A new string, or JSON's null for NULL. */
json_t *text_to_json(const char *text);

/* A new string that keeps every byte, in base64. */
json_t *text_to_base64_json(struct bytes bytes);
