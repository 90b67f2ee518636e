#include "client/sandboxctl/arguments.h"

#include <string.h>

#include "client/sandboxctl/report.h"

struct parser {
    char **words; /* those not yet read */
    struct invocation *invocation;
    bool flags_ended;
};

/* By `name`, or if that is NULL by `letter`. */
static const struct flag *find_in_table(const struct flag *flags, const char *name, char letter)
{
    for (const struct flag *flag = flags; flag->name; flag++) {
        if (!name && flag->letter == letter)
            return flag;
        if (name && (!strcmp(flag->name, name) || (flag->alias && !strcmp(flag->alias, name))))
            return flag;
    }
    return NULL;
}

static const struct flag *find_flag(const struct parser *parser, const char *name, char letter)
{
    const struct command *command = parser->invocation->command;
    const struct flag *flag = find_in_table(command_global_flags, name, letter);
    for (size_t index = 0; !flag && command && command->flags[index]; index++)
        flag = find_in_table(command->flags[index], name, letter);
    return flag && command_takes(command, flag) ? flag : NULL;
}

static int refuse_flag(const struct parser *parser, const char *dashes, const char *name)
{
    const struct command *command = parser->invocation->command;
    if (!command)
        return report_failure("unknown option %s%s: a command's own options go after its name",
                              dashes, name);
    return report_failure("%s has no option %s%s: see `sandboxctl %s --help`", command->name,
                          dashes, name, command->name);
}

/* `attached` is the value that was in the flag's own word, or NULL. */
static int take_value(struct parser *parser, const struct flag *flag, const char *attached)
{
    json_t *values = parser->invocation->values;
    if (attached)
        return flag_store(flag, attached, values);
    if (flag->type == FLAG_ON)
        return flag_store(flag, "true", values);
    if (!*parser->words)
        return report_failure("--%s needs a value: %s", flag->name, flag->placeholder);
    return flag_store(flag, *parser->words++, values);
}

static int take_long_flag(struct parser *parser, const char *text)
{
    const char *equals = strchrnul(text, '=');
    AUTO_FREE char *name = xstrndup(text, (size_t)(equals - text));
    const struct flag *flag = find_flag(parser, name, 0);
    if (flag)
        return take_value(parser, flag, *equals ? equals + 1 : NULL);

    if (!*equals && strncmp(name, "no-", strlen("no-")) == 0)
        flag = find_flag(parser, name + strlen("no-"), 0);
    if (flag && flag->type == FLAG_ON)
        return take_value(parser, flag, "false");
    return refuse_flag(parser, "--", name);
}

static int take_letters(struct parser *parser, const char *letters)
{
    for (; *letters; letters++) {
        const struct flag *flag = find_flag(parser, NULL, *letters);
        if (!flag)
            return refuse_flag(parser, "-", (char[]){*letters, '\0'});
        if (flag->type != FLAG_ON)
            return take_value(parser, flag, letters[1] ? letters + 1 + (letters[1] == '=') : NULL);
        if (take_value(parser, flag, NULL))
            return STATUS_FAILED;
    }
    return 0;
}

static int take_command(struct invocation *invocation, const char *name)
{
    if (strcmp(name, "help") == 0)
        return json_object_set_new(invocation->values, "help", json_true()) ? STATUS_FAILED : 0;
    for (const struct command *const *command = command_table; *command; command++) {
        if (strcmp((*command)->name, name) == 0) {
            invocation->command = *command;
            return 0;
        }
    }
    return report_failure("unknown command `%s`: see `sandboxctl --help`", name);
}

static int take_operand(struct parser *parser, char *word)
{
    struct invocation *invocation = parser->invocation;
    const struct command *command = invocation->command;
    if (!command)
        return take_command(invocation, word);

    invocation->operands[invocation->operand_count++] = word;
    if (command->takes_program && invocation->operand_count > command->min_operands)
        parser->flags_ended = true;
    return 0;
}

static int take_word(struct parser *parser)
{
    char *word = *parser->words++;
    if (parser->flags_ended || word[0] != '-' || word[1] == '\0')
        return take_operand(parser, word);
    if (word[1] != '-')
        return take_letters(parser, word + 1);
    if (word[2] != '\0')
        return take_long_flag(parser, word + 2);
    parser->flags_ended = true;
    return 0;
}

int arguments_parse(char **words, struct invocation *invocation)
{
    struct parser parser = {words, invocation};
    int status = 0;
    while (!status && *parser.words)
        status = take_word(&parser);
    return status;
}

int arguments_check(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    if (!command)
        return report_failure("name a command: see `sandboxctl --help`");
    if (invocation->operand_count < command->min_operands)
        return report_failure("too few arguments: use `sandboxctl %s %s`", command->name,
                              command->synopsis);
    if (invocation->operand_count > command->max_operands)
        return report_failure("unexpected argument `%s`: use `sandboxctl %s %s`",
                              invocation->operands[command->max_operands], command->name,
                              command->synopsis);
    return 0;
}
