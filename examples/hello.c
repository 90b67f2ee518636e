/*
 * Makes a sandbox, and streams a command's output.
 *
 *     cc hello.c $(pkg-config --cflags --libs sandboxd)
 */
#include <sandboxd.h>
#include <stdio.h>

static void print(void *context, const char *stream, const void *data, size_t size)
{
    (void)stream;
    fwrite(data, 1, size, context);
}

static struct sandboxd_error *greet(struct sandboxd *client, int *exit_code)
{
    json_auto_t *create = json_pack("{ss sb}", "task_id", "hello", "cleanup_on_disconnect", true);
    json_auto_t *exec = json_pack("{ss ss sb}", "task_id", "hello", "command",
                                  "echo hello from $(hostname)", "stream", true);
    json_auto_t *result = NULL;
    struct sandboxd_request *request = NULL;

    struct sandboxd_error *error = sandboxd_call(client, "create", create, NULL);
    if (!error)
        error = sandboxd_start(client, "exec", exec, print, stdout, &request);
    if (!error)
        error = sandboxd_request_wait(request, &result);
    if (!error)
        *exit_code = (int)json_integer_value(json_object_get(result, "exit_code"));
    sandboxd_request_free(request);
    return error;
}

int main(void)
{
    struct sandboxd *client = NULL;
    int exit_code = 1;

    struct sandboxd_error *error = sandboxd_connect(NULL, &client);
    if (!error)
        error = greet(client, &exit_code);
    if (error)
        fprintf(stderr, "%s\n", sandboxd_error_message(error));
    sandboxd_error_free(error);
    sandboxd_close(client);
    return exit_code;
}
