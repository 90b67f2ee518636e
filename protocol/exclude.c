#include "protocol/exclude.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/memory.h"

bool exclude_matches(const char *pattern, const char *path, bool is_folder)
{
    size_t size = strlen(pattern);
    AUTO_FREE char *trimmed = NULL;

    if (size > 0 && pattern[size - 1] == '/') {
        if (!is_folder)
            return false;
        pattern = trimmed = xstrndup(pattern, size - 1);
    }
    if (!strchr(pattern, '/')) {
        const char *slash = strrchr(path, '/');

        return fnmatch(pattern, slash ? slash + 1 : path, 0) == 0;
    }
    if (strncmp(pattern, "./", 2) == 0)
        pattern++;
    return fnmatch(pattern + strspn(pattern, "/"), path, 0) == 0;
}
