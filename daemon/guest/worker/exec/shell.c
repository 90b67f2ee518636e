#include "daemon/guest/worker/exec/shell.h"

#include <string.h>
#include <unistd.h>

#include "daemon/guest/worker/exec/search_path.h"
#include "protocol/memory.h"

#define USUAL_FOLDERS "/bin:/usr/bin:/usr/local/bin"

static char *find_in(const char *folders, const char *name)
{
    char path[PATH_MAX];

    while (search_path_next(&folders, name, path))
        if (path[0] == '/' && access(path, X_OK) == 0)
            return xstrdup(path);
    return NULL;
}

static char *find_best_in(const char *folders)
{
    char *bash = find_in(folders, "bash");

    return bash ? bash : find_in(folders, "sh");
}

char *shell_find(const char *search_path)
{
    char *shell = find_best_in(USUAL_FOLDERS);

    return shell ? shell : find_best_in(search_path);
}

char *shell_find_for_login(const char *entry, const char *search_path)
{
    /* Those that take -l and -c together. Others, such as nologin, would only fail. */
    static const char *const known[] = {"bash", "sh", "dash", "ash", "zsh", "ksh", "mksh", "fish"};
    const char *slash = entry && entry[0] == '/' ? strrchr(entry, '/') : NULL;

    for (size_t i = 0; slash && i < COUNT_OF(known); i++)
        if (strcmp(slash + 1, known[i]) == 0 && access(entry, X_OK) == 0)
            return xstrdup(entry);
    return shell_find(search_path);
}
