/* Reads a message in the JSON form of Protocol Buffers, which has several ways to spell it. Pure.
 */
#pragma once

#include "protocol/buffer.h"
#include "protocol/error.h"

enum schema_type {
    SCHEMA_BOOLEAN,
    SCHEMA_NUMBER, /* of 32 bits, with no sign */
    SCHEMA_STRING,
    SCHEMA_BYTES,
    SCHEMA_ENUM, /* a name or a number, as it came */
    SCHEMA_STRINGS,
    SCHEMA_STRING_MAP,
    SCHEMA_MESSAGE,
};

/* A message's fields are an array that ends with zeros. */
struct schema_field {
    const char *name; /* as in the .proto file; it may also come in camel case */
    enum schema_type type;
    const struct schema_field *fields; /* of a message */
};

/*
 * `*message` is a new object with only those fields, under those names and of those types. Bytes
 * are in padded, standard base64.
 */
struct error *schema_read(struct bytes text, const struct schema_field *fields, json_t **message)
    MUST_USE;
