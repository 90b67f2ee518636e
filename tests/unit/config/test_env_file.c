#include <sys/stat.h>

#include "daemon/config/env_file.h"
#include "daemon/config/forward_env.h"
#include "tests/unit/config/fixtures.h"

static struct error *parse(const char *text, size_t size, json_t **variables)
{
    return env_file_parse(".env", (struct bytes){(const uint8_t *)text, size}, variables);
}

static void values_are_read_as_people_write_them(void **state)
{
    static const struct {
        const char *text, *value;
    } cases[] = {
        {"A=1", "1"},
        {"A=\n", ""},
        {"  export\tA = two words  \n", "two words"},
        {"export=2\nexport =3\nA=1", "1"},
        {"\xef\xbb\xbf"
         "A=1\r\nB=2\r\n",
         "1"},
        {"B=2\rA=1\rC=3", "1"},
        {"A\xc2\xa0=\xc2\xa0x\xc2\xa0", "x"},
        {"# caf\xe9\n\nA=1 # it's one\n", "1"},
        {"A=x#y", "x#y"},
        {"A=#fff", "#fff"},
        {"A= # none", ""},
        {"A=a=b==", "a=b=="},
        {"A=it's", "it's"},
        {"A=C:\\new", "C:\\new"},
        {"A=${B}", "${B}"},
        {"A=' a # \\n \" ' # note", " a # \\n \" "},
        {"A='it'\\''s'", "it's"},
        {"A='it'\"'\"'s'", "it's"},
        {"A=\"\\n\\t\\\"\\\\\\$\\d\"", "\n\t\"\\$\\d"},
        {"A=\"one\r\n# two\r\nB=3\"\r\n", "one\n# two\nB=3"},
        {"A=\"one \\\ntwo\"", "one two"},
        {"A=1\nA=2\nexport A\n", "2"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *variables = NULL;

        assert_no_error(parse(cases[i].text, strlen(cases[i].text), &variables));
        assert_string_equal(json_string_value(json_object_get(variables, "A")), cases[i].value);
    }
}

static void assert_refused(const char *text, size_t size, const char *words)
{
    json_t *variables = NULL;
    AUTO_ERROR struct error *error = parse(text, size, &variables);

    if (!error || !strstr(error->message, words) || strstr(error->message, "secret"))
        fail_msg("expected %s, but got: %s", words, error ? error->message : "no error");
    assert_null(variables);
}

static void a_mistake_names_its_line_and_no_value(void **state)
{
    static const char *const cases[][2] = {
        {"A=1\r\nB=\"secret\r\nC=2\r\n", ".env:2: a quote opens"},
        {"A=\"secret\\", ".env:1: a quote opens"},
        {"A='1\n2'\nB='secret' secret", ".env:3: the value that starts here"},
        {"\nsecret secret", ".env:2: this line is not"},
        {"A: secret", ".env:1: this line is not"},
        {"=secret", ".env:1: this line is not"},
        {"A=secret\xe9", ".env:1: this value is not valid UTF-8"},
    };
    static const char wide[] = {'\xff', '\xfe', 'A', 0, '=', 0, '1', 0};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], strlen(cases[i][0]), cases[i][1]);
    assert_refused(wide, sizeof(wide), ".env:1: the file holds NUL bytes, as UTF-16");
}

static void a_variable_and_the_file_are_bounded(void **state)
{
    AUTO_FREE char *text = xasprintf("A=%0*d", ENV_FILE_MAX_SIZE, 0);

    (void)state;
    assert_refused(text, ENV_FILE_MAX_SIZE, ".env:1: this variable is too long");
    assert_refused(text, ENV_FILE_MAX_SIZE + 1, "too large");
}

static void the_environment_wins_and_a_name_without_a_value_is_left_out(void **state)
{
    AUTO_CLOSE int file = memfd_create(".env", MFD_CLOEXEC);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", file);
    json_auto_t *names = parse_json("['IN_BOTH', 'IN_FILE', 'IN_NEITHER']");
    json_auto_t *expected = parse_json("{'IN_BOTH': 'environment', 'IN_FILE': 'file'}");
    json_auto_t *variables = NULL;
    const char *text = "IN_BOTH=file\nIN_FILE=file\nNOT_NAMED=file\n";

    (void)state;
    assert_int_equal(write(file, text, strlen(text)), strlen(text));
    setenv("IN_BOTH", "environment", 1);
    assert_no_error(forward_variables(path, names, &variables));
    assert_true(json_equal(variables, expected));
}

static void the_file_is_read_only_when_a_name_needs_it(void **state)
{
    json_auto_t *names = parse_json("['NEEDED']");
    json_auto_t *variables = NULL;
    AUTO_ERROR struct error *error = forward_variables("/absent/.env", names, &variables);

    (void)state;
    assert_refusal("NEEDED", error, ERROR_INVALID_PARAMS, "forward_env", "/absent/.env: cannot");
    setenv("NEEDED", "", 1);
    assert_no_error(forward_variables("/absent/.env", names, &variables));
    assert_string_equal(json_string_value(json_object_get(variables, "NEEDED")), "");
}

static void a_fifo_is_refused_without_a_wait(void **state)
{
    char folder[] = "/tmp/sandboxd-env-XXXXXX";
    AUTO_FREE char *path = xasprintf("%s/fifo", (char *)xcheck(mkdtemp(folder)));
    json_t *variables = NULL;

    (void)state;
    assert_int_equal(mkfifo(path, 0600), 0);

    AUTO_ERROR struct error *error = env_file_read(path, &variables);
    unlink(path);
    rmdir(folder);
    assert_true(error && strstr(error->message, "not a regular file"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_read_as_people_write_them),
        cmocka_unit_test(a_mistake_names_its_line_and_no_value),
        cmocka_unit_test(a_variable_and_the_file_are_bounded),
        cmocka_unit_test(the_environment_wins_and_a_name_without_a_value_is_left_out),
        cmocka_unit_test(the_file_is_read_only_when_a_name_needs_it),
        cmocka_unit_test(a_fifo_is_refused_without_a_wait),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
