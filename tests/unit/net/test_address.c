#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/net/address.h"
#include "protocol/memory.h"

static void expect(const char *text, const char *range, bool allowed)
{
    json_auto_t *allow_private = range ? json_pack("[s]", range) : NULL;
    struct in6_addr address;

    assert_true(address_read(text, &address));
    if (address_is_allowed(&address, allow_private) != allowed)
        fail_msg("%s should be %s", text, allowed ? "allowed" : "refused");
}

static void public_addresses_are_allowed(void **state)
{
    static const char *const cases[] = {
        "1.1.1.1",        "9.255.255.255",    "11.0.0.0",        "100.63.255.255",  "100.128.0.0",
        "172.15.255.255", "172.32.0.0",       "169.253.255.255", "223.255.255.255", "2606:4700::1",
        "::ffff:8.8.8.8", "64:ff9b::8.8.8.8", "2002:808:808::1",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i], NULL, true);
}

static void private_addresses_are_refused_in_every_form(void **state)
{
    static const char *const cases[] = {
        "0.0.0.0",
        "10.0.0.1",
        "100.64.0.0",
        "127.255.255.254",
        "169.254.169.254",
        "172.16.0.0",
        "172.31.255.255",
        "192.168.1.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "fe80::1",
        "fd00:ec2::254",
        "ff02::1",
        "::ffff:127.0.0.1",
        "::127.0.0.1",
        "64:ff9b::169.254.169.254",
        "2002:a00:1::",
        "2001:0:a00:1::",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i], NULL, false);
}

static void allow_private_admits_its_ranges_and_no_more(void **state)
{
    static const struct {
        const char *address;
        const char *range;
        bool allowed;
    } cases[] = {
        {"127.0.0.1", "127.0.0.1", true},      {"127.0.0.2", "127.0.0.1", false},
        {"10.1.255.255", "10.1.0.0/16", true}, {"10.2.0.0", "10.1.0.0/16", false},
        {"fd00::5", "fd00::/8", true},         {"::1", "0.0.0.0/0", false},
        {"10.0.0.1", "::/0", false},           {"::ffff:10.0.0.1", "10.0.0.0/8", true},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i].address, cases[i].range, cases[i].allowed);
}

static void nonsense_is_not_a_range(void **state)
{
    static const char *const cases[] = {"",          "localhost",   "10.1",
                                        "10.0.0.0/", "10.0.0.0/33", "::/129"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_false(address_is_range(cases[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(public_addresses_are_allowed),
        cmocka_unit_test(private_addresses_are_refused_in_every_form),
        cmocka_unit_test(allow_private_admits_its_ranges_and_no_more),
        cmocka_unit_test(nonsense_is_not_a_range),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
