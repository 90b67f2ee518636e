/* Reads what bash's `declare -p` prints, without decoding any value. */
#pragma once

#include <stdbool.h>

#include "protocol/buffer.h"

/* Both point into the text. */
struct declaration {
    struct bytes name;
    struct bytes line; /* a whole command, with its newline */
};

/* Moves `cursor` past the next declaration. False if there is none. */
bool declaration_next(const char **cursor, struct declaration *declaration);

/* Whether a session carries the variable: a shell can name it, and does not maintain it itself. */
bool declaration_is_carried(struct bytes name);
