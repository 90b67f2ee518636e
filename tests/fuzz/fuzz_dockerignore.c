/* A path on the first line, and then a .dockerignore file. */
#include <string.h>

#include "protocol/dockerignore.h"
#include "tests/fuzz/harness.h"

/* A walk skips an excluded folder unless it is told not to, and must lose no file that way. */
static void check_folders_above(const struct dockerignore *ignore, char *path)
{
    bool excluded = dockerignore_excludes(ignore, path);

    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        if (dockerignore_excludes(ignore, path) && !dockerignore_may_include_below(ignore, path))
            REQUIRE(excluded);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes text = {data, size};
    const uint8_t *end = memchr(data, '\n', size);
    struct dockerignore *ignore = NULL;

    if (!end)
        return 0;

    AUTO_FREE char *path = xstrndup((const char *)data, (size_t)(end - data));

    bytes_take(&text, (size_t)(end - data) + 1);

    AUTO_ERROR struct error *error = dockerignore_parse(".dockerignore", text, &ignore);

    if (error)
        harness_check_error(error, ERROR_INVALID_PARAMS);
    else
        check_folders_above(ignore, path);
    dockerignore_free(ignore);
    return 0;
}
