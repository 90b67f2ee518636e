/* Aligned columns, for people. */
#pragma once

#include <jansson.h>

/* Prints an array of rows, each an array of values, to standard output. */
void table_print(const json_t *rows);

/* A new string of an object's members: `a=1,b=2`. JSON's null if there are none. */
json_t *table_pairs(json_t *object);

/* A new string for a count of bytes: `1.5 GiB`. JSON's null if it is no number. */
json_t *table_size(const json_t *bytes);

/* A borrowed cell: the name of the caller that something belongs to, or else its uid. */
json_t *table_owner(const json_t *owned);
