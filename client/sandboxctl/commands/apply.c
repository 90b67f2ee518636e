#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client/sandboxctl/relay.h"
#include "client/sandboxctl/report.h"
#include "protocol/buffer.h"
#include "protocol/text.h"

#define READ_SIZE ((size_t)64 << 10)
#define MAX_PATCH ((size_t)256 << 20)

static const struct flag flags[] = {
    COMMAND_PATH_FLAG,
    {"fuzzy", 0, FLAG_ON, NULL, "also try a three-way merge, and patch with fuzz"},
    COMMAND_TIMEOUT_FLAG,
    {0},
};

static int add_patch(json_t *params, const char *path)
{
    AUTO_CLOSE int fd =
        strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer patch = {0};
    ssize_t size = -1;

    while (fd >= 0 && (size = read(fd, buffer_reserve(&patch, READ_SIZE), READ_SIZE)) > 0)
        if ((patch.size += (size_t)size) > MAX_PATCH)
            return report_failure("%s is too large for a patch", path);
    if (size < 0)
        return report_failure("cannot read %s: %s", path, strerror(errno));

    json_object_set_new(params, "patch", text_to_base64_json(buffer_bytes(&patch)));
    json_object_set_new(params, "encoding", json_string("base64"));
    return 0;
}

static void show(const json_t *result)
{
    const json_t *files = json_object_get(result, "files");
    AUTO_FREE char *output = xstrdup(json_string_value(json_object_get(result, "output")));
    char *rest = output;

    for (const char *line; (line = strsep(&rest, "\n"));)
        if (*line)
            report_note("%s", line);
    for (size_t i = 0; i < json_array_size(files); i++) {
        AUTO_FREE char *name = report_describe(json_array_get(files, i));
        puts(name);
    }
}

static int run(struct invocation *invocation)
{
    json_auto_t *params = command_params(invocation, flags);
    if (command_set_text(params, "task_id", invocation->operands[0]) ||
        add_patch(params, invocation->operands[1]))
        return STATUS_FAILED;

    json_auto_t *result = NULL;
    int status = relay_run(invocation, &(struct relay){"apply_patch", params}, &result);
    if (status)
        return status;
    if (command_has(invocation, "json"))
        report_json(result, false);
    else
        show(result);
    return !json_is_true(json_object_get(result, "applied"));
}

const struct command command_apply = {
    .name = "apply",
    .synopsis = "TASK FILE [OPTIONS]",
    .summary = "apply a patch in a sandbox",
    .description =
        "Applies all of the patch in FILE, or for `-` in standard input, and prints the\n"
        "files that it changed. If it does not apply, nothing changes, and this exits 1.",
    .examples = "  git diff | sandboxctl apply fix-42 -\n"
                "  sandboxctl apply fix-42 model.patch --fuzzy\n",
    .flags = {flags},
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
