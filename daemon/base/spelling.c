#include "daemon/base/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#include "protocol/memory.h"

#define MAX_LENGTH 64

/* A wrong case, or `-` for `_`, is no slip. */
static int plain(char character)
{
    return character == '-' ? '_' : tolower((unsigned char)character);
}

/* How many characters must be added, dropped, changed, or swapped with a neighbour. */
static size_t edit_distance(const char *one, const char *other)
{
    size_t rows = strlen(one);
    size_t columns = strlen(other);
    size_t cost[MAX_LENGTH + 1][MAX_LENGTH + 1];

    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
                             cost[i - 1][j - 1] + (plain(one[i - 1]) != plain(other[j - 1])));
            if (i > 1 && j > 1 && one[i - 1] == other[j - 2] && one[i - 2] == other[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

void spelling_consider(struct spelling *spelling, const char *name)
{
    if (strlen(spelling->typed) > MAX_LENGTH || strlen(name) > MAX_LENGTH)
        return;

    size_t distance = edit_distance(spelling->typed, name);
    bool close = distance <= MAX(1, strlen(name) / 3);
    if (close && (!spelling->nearest || distance < spelling->distance)) {
        spelling->nearest = name;
        spelling->distance = distance;
    }
}

char *spelling_remedy(const struct spelling *spelling, const char *otherwise)
{
    return spelling->nearest ? xasprintf("did you mean `%s`?", spelling->nearest)
                             : xstrdup(otherwise);
}
