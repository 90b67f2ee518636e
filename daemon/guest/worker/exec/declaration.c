#include "daemon/guest/worker/exec/declaration.h"

#include <ctype.h>
#include <string.h>

#include "protocol/memory.h"

#define KEYWORD "declare -"
#define OWN_PREFIX "__sandboxd_"

/* `text` is at an opening quote. Returns the closing one, or the end. */
static const char *skip_quoted(const char *text, bool has_escapes)
{
    char quote = *text++;

    for (; *text && *text != quote; text++)
        if (has_escapes && *text == '\\' && text[1])
            text++;
    return text;
}

/* Before bash 5.2, a value's newlines are printed as they are, within its quotes. */
static const char *skip_line(const char *text)
{
    while (*text && *text != '\n') {
        if (*text == '\\')
            text++;
        else if (*text == '$' && text[1] == '\'')
            text = skip_quoted(text + 1, true);
        else if (*text == '"' || *text == '\'')
            text = skip_quoted(text, *text == '"');
        if (*text)
            text++;
    }
    return *text ? text + 1 : text;
}

bool declaration_next(const char **cursor, struct declaration *declaration)
{
    const char *line = *cursor;

    if (strncmp(line, KEYWORD, strlen(KEYWORD)) != 0)
        return false;

    const char *name = line + strlen(KEYWORD);
    name += strcspn(name, " \n");
    name += *name == ' ';
    *cursor = skip_line(name);
    declaration->name = (struct bytes){(const uint8_t *)name, strcspn(name, "=\n")};
    declaration->line = (struct bytes){(const uint8_t *)line, (size_t)(*cursor - line)};
    return true;
}

static bool is_identifier(struct bytes name)
{
    for (size_t i = 0; i < name.size; i++)
        if (!isalnum(name.data[i]) && name.data[i] != '_')
            return false;
    return name.size > 0 && !isdigit(name.data[0]);
}

static bool starts_with(struct bytes name, const char *prefix)
{
    return name.size >= strlen(prefix) && memcmp(name.data, prefix, strlen(prefix)) == 0;
}

bool declaration_is_carried(struct bytes name)
{
    /* They describe one shell process, or are its options under another name. */
    static const char *const reserved[] = {
        "BASH",
        "BASHOPTS",
        "BASHPID",
        "BASH_ALIASES",
        "BASH_ARGC",
        "BASH_ARGV",
        "BASH_ARGV0",
        "BASH_CMDS",
        "BASH_COMMAND",
        "BASH_COMPAT",
        "BASH_EXECUTION_STRING",
        "BASH_LINENO",
        "BASH_MONOSECONDS",
        "BASH_SOURCE",
        "BASH_SUBSHELL",
        "BASH_VERSINFO",
        "BASH_VERSION",
        "BASH_XTRACEFD",
        "COMP_WORDBREAKS",
        "DIRSTACK",
        "EPOCHREALTIME",
        "EPOCHSECONDS",
        "EUID",
        "FUNCNAME",
        "GROUPS",
        "HISTCMD",
        "LINENO",
        "PIPESTATUS",
        "POSIXLY_CORRECT",
        "PPID",
        "PWD",
        "RANDOM",
        "SECONDS",
        "SHELLOPTS",
        "SHLVL",
        "SRANDOM",
        "UID",
        "_",
    };

    if (!is_identifier(name) || starts_with(name, OWN_PREFIX))
        return false;
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (name.data[0] == (uint8_t)reserved[i][0] && name.size == strlen(reserved[i]) &&
            starts_with(name, reserved[i]))
            return false;
    return true;
}
