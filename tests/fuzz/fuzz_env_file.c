/* A `.env` file: what it yields can be a process's environment, and survives being written out. */
#include <string.h>

#include "daemon/config/env_file.h"
#include "tests/fuzz/harness.h"

static void append(struct buffer *text, const char *more)
{
    buffer_append(text, more, strlen(more));
}

static void write_variable(struct buffer *text, const char *name, const char *value)
{
    append(text, name);
    append(text, "=\"");
    for (; *value; value++) {
        append(text, strchr("\"\\\r", *value) ? "\\" : "");
        buffer_append(text, *value == '\r' ? "r" : value, 1);
    }
    append(text, "\"\n");
}

static void check_variables(json_t *variables)
{
    AUTO_BUFFER struct buffer text = {0};
    json_auto_t *again = NULL;
    const char *name;
    json_t *value;

    json_object_foreach(variables, name, value) {
        REQUIRE(*name && !strchr(name, '='));
        REQUIRE(strlen(json_string_value(value)) == json_string_length(value));
        write_variable(&text, name, json_string_value(value));
    }
    json_decref(harness_reload(variables));
    REQUIRE(!env_file_parse(".env", buffer_bytes(&text), &again) && json_equal(variables, again));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *variables = NULL;
    AUTO_ERROR struct error *error = env_file_parse(".env", (struct bytes){data, size}, &variables);

    if (error) {
        harness_check_error(error, ERROR_INVALID_PARAMS);
        REQUIRE(!variables && !strncmp(error->message, ".env:", strlen(".env:")));
        /* The seeds and the dictionary put this word in names and values. */
        REQUIRE(!strstr(error->message, "SECRET"));
    } else {
        check_variables(variables);
    }
    return 0;
}
