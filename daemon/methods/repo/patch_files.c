#include "daemon/methods/repo/patch_files.h"

#include <string.h>

#include "protocol/memory.h"

static char *take_record(struct bytes *output, char separator)
{
    const uint8_t *end = output->size > 0 ? memchr(output->data, separator, output->size) : NULL;

    if (!end)
        return NULL;

    struct bytes record = bytes_take(output, (size_t)(end - output->data) + 1);
    return xstrndup((const char *)record.data, record.size - 1);
}

static void add(json_t *files, const char *name)
{
    if (*name)
        json_object_set_new_nocheck(files, name, json_null());
}

void patch_files_read_numstat(struct bytes output, json_t *files)
{
    for (;;) {
        AUTO_FREE char *record = take_record(&output, '\0');
        char *rest = record;

        if (!record)
            return;
        strsep(&rest, "\t");
        strsep(&rest, "\t");
        add(files, rest ? rest : "");
    }
}

/* The rest of "checking file NEW (renamed from OLD)", and the like. */
static void add_names(json_t *files, char *names)
{
    static const char *const remarks[] = {" (renamed from ", " (copied from ", " (read from ",
                                          " (already renamed from "};

    for (size_t i = 0; i < COUNT_OF(remarks); i++) {
        char *remark = strstr(names, remarks[i]);

        if (!remark || names[strlen(names) - 1] != ')')
            continue;
        names[strlen(names) - 1] = '\0';
        *remark = '\0';
        if (i == 0)
            add(files, remark + strlen(remarks[i]));
        break;
    }
    add(files, names);
}

bool patch_files_read_dry_run(struct bytes output, json_t *files)
{
    static const char *const starts[] = {"checking file ", "checking symbolic link "};
    bool repeats = false;

    for (;;) {
        AUTO_FREE char *line = take_record(&output, '\n');

        if (!line)
            return repeats;
        for (size_t i = 0; i < COUNT_OF(starts); i++) {
            if (strncmp(line, starts[i], strlen(starts[i])) != 0)
                continue;
            repeats = repeats || json_object_get(files, line + strlen(starts[i]));
            add_names(files, line + strlen(starts[i]));
        }
    }
}

uint64_t patch_files_size_with_folders(const json_t *files)
{
    uint64_t size = 0;
    const char *name;
    const json_t *value;

    json_object_foreach((json_t *)files, name, value) {
        for (const char *slash = name; (slash = strchr(slash + 1, '/'));)
            size += (uint64_t)(slash - name);
        size += strlen(name);
    }
    return size;
}

json_t *patch_files_with_folders(const json_t *files)
{
    json_t *all = xcheck(json_object());
    const char *name;
    const json_t *value;

    json_object_foreach((json_t *)files, name, value) {
        for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
            AUTO_FREE char *folder = xstrndup(name, (size_t)(slash - name));

            json_object_set_new_nocheck(all, folder, json_null());
        }
        json_object_set_new_nocheck(all, name, json_null());
    }
    return all;
}

char *patch_files_unquote(char *name)
{
    static const char letters[] = "abtnvfr"; /* from \a on */
    char *to = name;

    if (*name != '"')
        return name;
    for (const char *from = name + 1; *from && *from != '"'; from++) {
        if (*from != '\\' || !from[1]) {
            *to++ = *from;
        } else if (strspn(++from, "01234567") >= 3) {
            *to++ = (char)((from[0] - '0') << 6 | (from[1] - '0') << 3 | (from[2] - '0'));
            from += 2;
        } else {
            const char *letter = strchr(letters, *from);

            *to++ = (char)(letter ? '\a' + (letter - letters) : *from);
        }
    }
    *to = '\0';
    return name;
}
