#include "daemon/backend/docker/image/dockerfile.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANK " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct dockerfile {
    const char *path;
    const char *text;
    json_t *lines;
    json_t *last_places; /* of each line's text, less its leading tabs */
    size_t next;         /* the index of the first line that has not been read */
    size_t number;       /* of the line on which the present instruction starts */
    char escape;
};

static struct error *refuse(const struct dockerfile *file, const char *what, const char *word,
                            const char *remedy)
{
    return error_param(ERROR_UNSUPPORTED, "dockerfile_dir",
                       "line %zu of %s has %s `%.80s`, which needs BuildKit: %s, or build with "
                       "`docker build` and name the result in `image`",
                       file->number, file->path, what, word, remedy);
}

static bool matches_any(const char *word, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, word, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

/* Lines. */

static void split_lines(struct dockerfile *file)
{
    for (const char *at = file->text; *at;) {
        const char *end = strchrnul(at, '\n');
        AUTO_FREE char *line = xstrndup(at, (size_t)(end - at) - (end > at && end[-1] == '\r'));

        json_object_set_new_nocheck(file->last_places, line + strspn(line, "\t"),
                                    json_integer((json_int_t)json_array_size(file->lines)));
        json_array_append_new(file->lines, json_string_nocheck(line));
        at = end + (*end != '\0');
    }
}

static const char *next_line(struct dockerfile *file)
{
    return json_string_value(json_array_get(file->lines, file->next++));
}

/* The next instruction with its continuations joined, which the caller frees; NULL at the end. */
static char *next_instruction(struct dockerfile *file)
{
    AUTO_BUFFER struct buffer joined = {0};

    for (const char *line; (line = next_line(file));) {
        char first = line[strspn(line, BLANK)];
        size_t length = strlen(line);

        if (first == '#' || first == '\0')
            continue;
        if (joined.size == 0)
            file->number = file->next;
        while (strchr(BLANK, line[length - 1]))
            length--;

        bool continues = line[length - 1] == file->escape;

        buffer_append(&joined, line, length - continues);
        if (!continues)
            break;
    }
    return joined.size > 0 ? xstrndup((const char *)joined.data, joined.size) : NULL;
}

/* Cuts the next word out of `*rest`. Blanks in quotes do not end it. */
static char *next_word(char **rest)
{
    char *word = *rest + strspn(*rest, BLANK), *at = word;

    for (char quote = 0; *at && (quote || !strchr(BLANK, *at)); at++) {
        if (*at == '\\' && quote != '\'' && at[1])
            at++;
        else if (*at == quote)
            quote = 0;
        else if (!quote && strchr("'\"", *at))
            quote = *at;
    }
    *rest = at + (*at != '\0');
    *at = '\0';
    return *word ? word : NULL;
}

/* What is refused. */

/* The comments of the form `# KEY=VALUE` that open the file. */
static struct error *read_directives(struct dockerfile *file)
{
    for (const char *line; (line = next_line(file));) {
        char key[16], value[256];

        file->number = file->next;
        if (sscanf(line, " # %15[A-Za-z] = %255s", key, value) != 2)
            break;
        if (strcasecmp(key, "escape") == 0)
            file->escape = *value;
        if (strcasecmp(key, "syntax") == 0 && !strstr(value, "docker/dockerfile"))
            return refuse(file, "the syntax", value, "write a plain Dockerfile");
    }
    file->next = 0;
    return NULL;
}

/* A shift in arithmetic may look like one, but no later line closes it. */
static bool opens_here_document(const struct dockerfile *file, const char *word, const char *rest)
{
    const char *at = word + strspn(word, "0123456789");

    if (strncmp(at, "<<", 2) != 0)
        return false;
    at += at[2] == '-' ? 3 : 2;
    if (!*at)
        at = rest + strspn(rest, BLANK);
    at += *at == '\\';

    bool quoted = *at == '"' || *at == '\'';
    AUTO_FREE char *name = xstrndup(at + quoted, strcspn(at + quoted, quoted ? "'\"" : BLANK));
    const json_t *place = json_object_get(file->last_places, name);

    return *name && place && (size_t)json_integer_value(place) >= file->next;
}

/* The classic builder leaves these empty, which is harmless only beside a default. */
static bool is_unset_platform(const struct dockerfile *file, const char *word)
{
    static const char *const names[] = {
        "TARGETPLATFORM", "TARGETOS", "TARGETARCH", "BUILDPLATFORM", "BUILDOS", "BUILDARCH", NULL};
    AUTO_FREE char *with_default = xasprintf("${%s:-", word);

    return matches_any(word, names) && !strstr(file->text, with_default);
}

/* Other options, such as `RUN --mount`, an engine either honours or refuses by name itself. */
static struct error *check_instruction(const struct dockerfile *file, char *rest)
{
    static const char *const options[] = {"--checksum=*", "--exclude=*", "--keep-git-dir*",
                                          "--parents*",   "--unpack*",   NULL};
    static const char *const repositories[] = {"git@*:*",       "git://*",         "ssh://*",
                                               "http*://*.git", "http*://*.git#*", NULL};
    const char *name = next_word(&rest);

    if (name && strcasecmp(name, "ONBUILD") == 0)
        name = next_word(&rest);
    if (!name)
        return NULL;

    bool adds = strcasecmp(name, "ADD") == 0;
    bool copies = adds || strcasecmp(name, "COPY") == 0;

    for (const char *word; (word = next_word(&rest));) {
        if ((copies || strcasecmp(name, "RUN") == 0) && opens_here_document(file, word, rest))
            return refuse(file, "the here-document", word, "put its text in a file");
        if (copies && matches_any(word, options))
            return refuse(file, "the option", word, "do without it");
        if (adds && matches_any(word, repositories))
            return refuse(file, "a Git repository after", "ADD", "use `RUN git clone`");
        if (strcasecmp(name, "ARG") == 0 && is_unset_platform(file, word))
            return refuse(file, "the automatic argument", word, "give it a value");
    }
    return NULL;
}

struct error *dockerfile_check(const char *path, struct bytes text)
{
    AUTO_FREE char *copy = xstrndup(text.size ? (const char *)text.data : "", text.size);
    size_t mark = strlen(BYTE_ORDER_MARK);
    json_auto_t *lines = xcheck(json_array());
    json_auto_t *last_places = xcheck(json_object());
    struct dockerfile file = {
        .path = path,
        .text = strncmp(copy, BYTE_ORDER_MARK, mark) == 0 ? copy + mark : copy,
        .lines = lines,
        .last_places = last_places,
        .escape = '\\',
    };

    split_lines(&file);

    struct error *error = read_directives(&file);

    for (char *instruction; !error && (instruction = next_instruction(&file)); free(instruction))
        error = check_instruction(&file, instruction);
    return error;
}
