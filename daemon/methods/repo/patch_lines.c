#include "daemon/methods/repo/patch_lines.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct patch_line patch_line_first(struct bytes patch)
{
    return patch_line_next((struct patch_line){.rest = patch});
}

struct patch_line patch_line_next(struct patch_line line)
{
    const uint8_t *end = line.rest.size > 0 ? memchr(line.rest.data, '\n', line.rest.size) : NULL;

    line.text = bytes_take(&line.rest, end ? (size_t)(end - line.rest.data) + 1 : 0);
    line.number++;
    return line;
}

struct bytes patch_line_content(struct patch_line line)
{
    struct bytes text = line.text;

    if (text.size > 0)
        text.size -= text.size > 1 && text.data[text.size - 2] == '\r' ? 2 : 1;
    return text;
}

bool patch_line_starts(struct patch_line line, const char *prefix)
{
    return line.text.size >= strlen(prefix) && memcmp(line.text.data, prefix, strlen(prefix)) == 0;
}

bool patch_line_names_file(struct patch_line line)
{
    return patch_line_starts(line, "--- ") && patch_line_starts(patch_line_next(line), "+++ ");
}

bool patch_line_is_change(struct patch_line line)
{
    /* An item of a list, a rule, or the start of a mail's signature. */
    if (patch_line_starts(line, "- "))
        return !isalnum(line.text.data[2]) && !patch_line_starts(line, "- `") &&
               !patch_line_starts(line, "- **");
    if (patch_line_starts(line, "--"))
        return strspn((const char *)line.text.data, "- \r") < line.text.size - 1;
    return patch_line_starts(line, "+") || patch_line_starts(line, "-");
}

static bool is_signature(struct patch_line line)
{
    struct patch_line next = patch_line_next(line);

    return patch_line_starts(line, "-- ") && patch_line_content(line).size == strlen("-- ") &&
           next.text.size > 0 && isdigit(next.text.data[0]);
}

/* Editors strip the space from a line of context that is empty or starts with a tab. */
static bool fits_in_hunk(struct patch_line line)
{
    if (line.text.size == 0 || is_signature(line))
        return false;
    if (patch_line_names_file(line))
        return !patch_line_starts(patch_line_next(patch_line_next(line)), "@@");
    return patch_line_content(line).size == 0 ||
           (line.text.data[0] != '\0' && strchr(" +-\\\t", line.text.data[0]));
}

static struct hunk with_line(struct hunk hunk)
{
    uint8_t mark = hunk.end.text.data[0];

    hunk.old.count += mark != '+' && mark != '\\';
    hunk.new.count += mark != '-' && mark != '\\';
    hunk.end = patch_line_next(hunk.end);
    return hunk;
}

/* Reads `mark`, and START or START,COUNT. The newline stops it. */
static bool read_side(char **text, const char *mark, struct hunk_side *side)
{
    if (strncmp(*text, mark, strlen(mark)) != 0 || !isdigit((uint8_t)(*text)[strlen(mark)]))
        return false;
    side->start = strtoul(*text + strlen(mark), text, 10);
    side->count = **text == ',' && isdigit((uint8_t)(*text)[1]) ? strtoul(*text + 1, text, 10) : 1;
    return true;
}

/* Whether more of a hunk follows the place where its counts end it. */
static bool goes_on(struct patch_line line)
{
    bool has_gap = false, has_context = false;

    for (; fits_in_hunk(line); line = patch_line_next(line)) {
        if (patch_line_is_change(line) || (!has_gap && patch_line_starts(line, "-")))
            return true;
        has_gap |= patch_line_content(line).size == 0;
        has_context |= patch_line_starts(line, " ");
    }
    return has_context && patch_line_starts(line, "@@");
}

/* Whether the counts end with "-- old" replaced by "++ new", which only looks like a header. */
static bool ends_like_header(struct hunk so_far, struct hunk_side old, struct hunk_side new)
{
    struct bytes second = patch_line_next(so_far.end).text;
    bool has_one_left = so_far.old.count + 1 == old.count && so_far.new.count + 1 == new.count;

    return has_one_left && patch_line_names_file(so_far.end) &&
           !memchr(second.data, '/', second.size);
}

bool patch_line_read_hunk(struct patch_line header, struct hunk *hunk)
{
    char *text = (char *)header.text.data;
    struct hunk_side old, new;

    if (!read_side(&text, "@@ -", &old) || !read_side(&text, " +", &new) ||
        strncmp(text, " @@", strlen(" @@")) != 0)
        return false;

    struct hunk so_far = {{old.start}, {new.start}, true, patch_line_next(header)};
    for (*hunk = so_far; fits_in_hunk(so_far.end) || ends_like_header(so_far, old, new);) {
        bool is_empty = patch_line_content(so_far.end).size == 0;

        so_far = with_line(so_far);
        if (so_far.old.count == old.count && so_far.new.count == new.count &&
            !patch_line_starts(so_far.end, "\\") && !goes_on(so_far.end)) {
            *hunk = so_far;
            hunk->is_miscounted = false;
            break;
        }
        /* Empty lines at its end may only set it apart from what follows. */
        if (!is_empty)
            *hunk = so_far;
    }
    return true;
}
