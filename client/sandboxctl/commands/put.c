#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "client/sandboxctl/copy/copy.h"
#include "client/sandboxctl/copy/upload.h"
#include "client/sandboxctl/relay.h"
#include "client/sandboxctl/report.h"

static const struct flag flags[] = {
    {"mode", 0, FLAG_TEXT, "OCTAL", "the file's mode, in place of LOCAL's"},
    {"append", 0, FLAG_ON, NULL, "add to the end of REMOTE, and leave its mode"},
    {0},
};

static int report(struct sandboxd_error *error)
{
    const char *folder = copy_folder_in_error(error);
    if (!folder)
        return report_error(error);
    report_note("`%s` is a folder in the sandbox: end REMOTE with / to copy into it", folder);
    sandboxd_error_free(error);
    return STATUS_FAILED;
}

static int send_content(struct invocation *invocation, json_t *params, struct endpoint input,
                        const char *remote, struct progress *progress)
{
    flag_copy_values(flags, invocation->values, params);
    json_object_set_new(params, "stream_input", json_true());
    if (command_set_text(params, "task_id", invocation->operands[0]) ||
        command_set_text(params, "path", remote))
        return STATUS_FAILED;

    json_auto_t *result = NULL;
    struct relay relay = {"write_file",    params,           input,
                          ENDPOINT_STDOUT, .report = report, .progress = progress};
    int status = relay_run(invocation, &relay, &result);
    if (!status && command_has(invocation, "json"))
        report_json(result, false);
    return status;
}

static int send_folder(struct invocation *invocation, const char *local, const char *remote)
{
    if (json_object_get(invocation->values, "mode") || command_has(invocation, "append"))
        return report_failure("%s is a folder: --mode and --append are for one file", local);

    AUTO_FREE char *trimmed = copy_trim_slashes(local);
    const char *name = copy_goes_inside(remote) ? copy_base_name(trimmed) : NULL;
    AUTO_FREE char *path = name ? copy_join(remote, name) : xstrdup(remote);
    return upload_folder(invocation, local, path);
}

static int send_file(struct invocation *invocation, json_t *params, const char *local,
                     const char *remote)
{
    struct stat about;
    AUTO_CLOSE int fd = open(local, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 || fstat(fd, &about) < 0)
        return report_failure("cannot read %s: %s", local, strerror(errno));
    if (S_ISDIR(about.st_mode))
        return send_folder(invocation, local, remote);

    if (S_ISREG(about.st_mode) && !command_has(invocation, "append"))
        json_object_set_new(params, "mode", json_sprintf("%03o", about.st_mode & ACCESSPERMS));
    AUTO_FREE char *path =
        copy_remote_base_name(remote) ? xstrdup(remote) : copy_join(remote, copy_base_name(local));
    struct progress progress = {.total = about.st_size};
    return send_content(invocation, params, (struct endpoint){fd, local}, path,
                        S_ISREG(about.st_mode) ? &progress : NULL);
}

static int run(struct invocation *invocation)
{
    const char *local = invocation->operands[1];
    const char *remote = invocation->operands[2];
    json_auto_t *params = copy_params(invocation);
    if (!*remote)
        return report_failure("REMOTE is empty: name a file in the sandbox, or `.`");
    if (strcmp(local, "-") != 0)
        return send_file(invocation, params, local, remote);
    if (!copy_remote_base_name(remote))
        return report_failure("standard input has no name: give REMOTE as the path of a file");
    return send_content(invocation, params, ENDPOINT_STDIN, remote, NULL);
}

const struct command command_put = {
    .name = "put",
    .synopsis = "TASK LOCAL REMOTE [OPTIONS]",
    .summary = "copy a file or a folder into a sandbox",
    .description = "Copies LOCAL, with modes and links, to REMOTE in TASK's sandbox. Each file is\n"
                   "copied whole or not at all. A folder's content lands at REMOTE, whether that\n"
                   "exists or not. A REMOTE that ends in / takes LOCAL's name. `-` is standard\n"
                   "input.",
    .examples = "  sandboxctl put fix-42 main.py src/\n"
                "  sandboxctl put fix-42 ./project /workspace --exclude .git --exclude '*.o'\n"
                "  git diff | sandboxctl put fix-42 - /tmp/change.patch\n",
    .flags = {flags, copy_folder_flags, copy_flags},
    .min_operands = 3,
    .max_operands = 3,
    .run = run,
};
