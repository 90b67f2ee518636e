/* What a client sends to envd's API: a stream of messages, or an upload in gzip. */
#include <stdlib.h>
#include <string.h>

#include "daemon/gateway/e2b/envd/envelope.h"
#include "daemon/gateway/e2b/envd/gunzip.h"
#include "daemon/gateway/e2b/envd/process_tag.h"
#include "daemon/gateway/e2b/envd/schema.h"
#include "protocol/guest.h"
#include "tests/fuzz/harness.h"

static const struct schema_field config_fields[] = {
    {"cmd", SCHEMA_STRING}, {"args", SCHEMA_STRINGS}, {"envs", SCHEMA_STRING_MAP}, {0}};
static const struct schema_field fields[] = {{"process", SCHEMA_MESSAGE, config_fields},
                                             {"tag", SCHEMA_STRING},
                                             {"pid", SCHEMA_NUMBER},
                                             {"stdin", SCHEMA_BYTES},
                                             {"signal", SCHEMA_ENUM},
                                             {"include_entry", SCHEMA_BOOLEAN},
                                             {0}};

static void check_tag(const json_t *request)
{
    json_auto_t *process = json_pack("{so}", "tag", process_tag_make(request));
    json_auto_t *read = process_tag_read(process);

    REQUIRE(read);
    REQUIRE(json_object_get(request, "tag") ||
            json_string_length(json_object_get(process, "tag")) <= GUEST_MAX_TAG);
}

/* What has been read is in the plain form, so reading it again changes nothing. */
static void check_message(struct bytes text)
{
    json_auto_t *message = NULL, *again = NULL;
    AUTO_ERROR struct error *error = schema_read(text, fields, &message);

    if (error) {
        harness_check_error(error, error->kind);
        return;
    }

    AUTO_FREE char *plain = json_dumps(message, 0);
    REQUIRE(!schema_read((struct bytes){(uint8_t *)plain, strlen(plain)}, fields, &again));
    REQUIRE(json_equal(message, again));
    if (json_object_get(message, "process"))
        check_tag(message);
}

static void check_stream(struct bytes input)
{
    for (struct bytes message = input; message.data;) {
        size_t size = input.size;
        AUTO_ERROR struct error *error = envelope_take(&input, &message);

        REQUIRE(!error || !message.data);
        REQUIRE(size - input.size == (message.data ? ENVELOPE_HEAD_SIZE + message.size : 0));
        if (message.data)
            check_message(message);
    }
}

static bool unpack(struct gunzip *gunzip, struct bytes input, struct buffer *output)
{
    struct bytes piece = {0};

    gunzip_feed(gunzip, input);
    do {
        buffer_append(output, piece.data, piece.size);

        AUTO_ERROR struct error *error = gunzip_next(gunzip, &piece);
        if (error)
            return false;
    } while (piece.size > 0);
    return true;
}

/* Where the input is cut makes no difference. */
static void check_gzip(struct bytes input)
{
    struct gunzip *whole = gunzip_new(), *cut = gunzip_new();
    AUTO_BUFFER struct buffer expected = {0}, found = {0};
    bool is_sound = unpack(whole, input, &expected) && gunzip_is_whole(whole);
    struct pieces pieces = harness_cut(input);
    bool goes_on = true;

    for (struct bytes piece; harness_next_piece(&pieces, &piece);)
        goes_on = goes_on && unpack(cut, piece, &found);
    REQUIRE(is_sound == (goes_on && gunzip_is_whole(cut)));
    REQUIRE(!is_sound || harness_same_bytes(buffer_bytes(&expected), buffer_bytes(&found)));
    gunzip_free(whole);
    gunzip_free(cut);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {data, size};

    check_message(input);
    check_stream(input);
    check_gzip(input);
    return 0;
}
