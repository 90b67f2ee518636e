#include "client/lib/wire.h"

#include <stdio.h>
#include <string.h>

#include "protocol/base64.h"

#define OUTPUT_HEAD "{\"jsonrpc\":\"2.0\",\"method\":\"output\",\"params\":{\"request\":"
/* No timeout: input waits for as long as the command takes to read it. */
#define INPUT_HEAD                                                                        \
    "{\"jsonrpc\":\"2.0\",\"id\":%lld,\"method\":\"input\",\"params\":{\"request\":%lld," \
    "\"timeout\":0,"
#define DATA_TAIL "\"}}"

/* Holds any line here but for its data: the fixed text and two ids. */
#define ENVELOPE_SIZE 256
#define MAX_ID_DIGITS 18

static int append_piece(const char *piece, size_t size, void *out)
{
    return sandboxd_queue_append(out, piece, size) ? 0 : -1;
}

bool sandboxd_wire_put(struct sandboxd_queue *out, const json_t *message)
{
    size_t before = sandboxd_queue_size(out);
    if (json_dump_callback(message, append_piece, out, JSON_COMPACT) == 0 &&
        sandboxd_queue_append(out, "\n", 1))
        return true;
    out->end = out->start + before;
    return false;
}

bool sandboxd_wire_put_input(struct sandboxd_queue *out, json_int_t id, json_int_t request,
                             const void *data, size_t size, bool eof)
{
    char *line = sandboxd_queue_reserve(out, ENVELOPE_SIZE + base64_encoded_size(size));
    if (!line)
        return false;

    char *end =
        line + snprintf(line, ENVELOPE_SIZE, INPUT_HEAD "%s\"encoding\":\"base64\",\"data\":\"",
                        (long long)id, (long long)request, eof ? "\"eof\":true," : "");
    end += base64_encode(data, size, end);
    end = stpcpy(end, DATA_TAIL "\n");
    out->end += (size_t)(end - line);
    return true;
}

bool sandboxd_wire_put_raw_input(struct sandboxd_queue *out, json_int_t id, json_int_t request,
                                 size_t size)
{
    char line[ENVELOPE_SIZE];
    int length = snprintf(line, sizeof(line), INPUT_HEAD "\"encoding\":\"raw\",\"size\":%zu}}\n",
                          (long long)id, (long long)request, size);
    return sandboxd_queue_append(out, line, (size_t)length);
}

bool sandboxd_wire_put_cancel(struct sandboxd_queue *out, json_int_t request)
{
    char line[ENVELOPE_SIZE];
    int size = snprintf(line, sizeof(line),
                        "{\"jsonrpc\":\"2.0\",\"method\":\"cancel\",\"params\":"
                        "{\"request\":%lld}}\n",
                        (long long)request);
    return sandboxd_queue_append(out, line, (size_t)size);
}

struct cursor {
    const char *at;
    const char *end;
};

static bool take_text(struct cursor *cursor, const char *text)
{
    size_t size = strlen(text);
    if ((size_t)(cursor->end - cursor->at) < size || memcmp(cursor->at, text, size) != 0)
        return false;
    cursor->at += size;
    return true;
}

static bool take_last_text(struct cursor *cursor, const char *text)
{
    size_t size = strlen(text);
    if ((size_t)(cursor->end - cursor->at) < size || memcmp(cursor->end - size, text, size) != 0)
        return false;
    cursor->end -= size;
    return true;
}

static bool take_id(struct cursor *cursor, json_int_t *id)
{
    int digits = 0;
    for (*id = 0; digits < MAX_ID_DIGITS && cursor->at < cursor->end; digits++) {
        if (*cursor->at < '0' || *cursor->at > '9')
            break;
        *id = *id * 10 + (*cursor->at++ - '0');
    }
    return digits > 0;
}

static bool take_stream(struct cursor *cursor, const char **stream)
{
    static const char *const streams[] = {"stdout", "stderr", "content", NULL};
    for (const char *const *name = streams; *name; name++) {
        if (take_text(cursor, *name)) {
            *stream = *name;
            return true;
        }
    }
    return false;
}

bool sandboxd_wire_match_output(const char *line, size_t size, struct sandboxd_output *output)
{
    struct cursor cursor = {line, line + size};
    if (!take_text(&cursor, OUTPUT_HEAD) || !take_id(&cursor, &output->request) ||
        !take_text(&cursor, ",\"stream\":\"") || !take_stream(&cursor, &output->stream) ||
        !take_text(&cursor, "\",\"data\":\"") || !take_last_text(&cursor, DATA_TAIL))
        return false;
    output->data = cursor.at;
    output->size = (size_t)(cursor.end - cursor.at);
    return true;
}

bool sandboxd_wire_read_output(const json_t *params, struct sandboxd_output *output)
{
    const json_t *data = json_object_get(params, "data");
    *output = (struct sandboxd_output){
        .request = json_integer_value(json_object_get(params, "request")),
        .stream = json_string_value(json_object_get(params, "stream")),
        .data = json_string_value(data),
        .size = json_string_length(data),
    };
    return output->stream && output->data;
}
