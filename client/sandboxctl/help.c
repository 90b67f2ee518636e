#include "client/sandboxctl/help.h"

#include <stdio.h>

#include "protocol/memory.h"

#define FLAG_COLUMN_WIDTH 26

static void print_flags(const struct command *command, const struct flag *flags)
{
    for (const struct flag *flag = flags; flag->name; flag++) {
        if (!command_takes(command, flag))
            continue;

        AUTO_FREE char *usage =
            xasprintf("--%s %s", flag->name, flag->placeholder ? flag->placeholder : "");
        if (flag->letter)
            printf("  -%c, ", flag->letter);
        else
            printf("      ");
        printf("%-*s %s\n", FLAG_COLUMN_WIDTH, usage, flag->help);
    }
}

static void print_command(const struct command *command)
{
    printf("Usage: sandboxctl %s %s\n\n%s\n\nOptions:\n", command->name, command->synopsis,
           command->description);
    for (const struct flag *const *flags = command->flags; *flags; flags++)
        print_flags(command, *flags);
    print_flags(command, command_global_flags);
    printf("\nExamples:\n%s", command->examples);
}

static void print_program(void)
{
    printf("Usage: sandboxctl [--socket PATH] [--json] COMMAND [ARGUMENTS]\n\n"
           "Runs commands and copies files in the sandboxes of a sandboxd.\n\nCommands:\n");
    for (const struct command *const *command = command_table; *command; command++)
        printf("  %-9s %s\n", (*command)->name, (*command)->summary);
    printf("\nOptions:\n");
    print_flags(NULL, command_global_flags);
    printf("\n`sandboxctl COMMAND --help` has a command's options and examples.\n"
           "A failure of sandboxctl or of the daemon exits 125.\n");
}

void help_print(const struct command *command)
{
    if (command)
        print_command(command);
    else
        print_program();
}
