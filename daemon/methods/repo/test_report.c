#include "daemon/methods/repo/test_report.h"

#include <string.h>

#include "protocol/memory.h"

/* What a status is good enough for. */
enum merit {
    MERIT_FIXED = 1 << 0,  /* fail_to_pass */
    MERIT_KEPT = 1 << 1,   /* pass_to_pass */
    MERIT_GREEN = 1 << 2,  /* all_passed */
    MERIT_STRICT = 1 << 3, /* any of those in a strict run */
};

struct status {
    const char *name;
    unsigned merits;
};

static const struct status statuses[] = {
    {"passed", MERIT_FIXED | MERIT_KEPT | MERIT_GREEN | MERIT_STRICT},
    {"xfailed", MERIT_FIXED | MERIT_KEPT | MERIT_GREEN},
    {"skipped", MERIT_KEPT | MERIT_GREEN},
    {"xpassed", MERIT_GREEN},
    {"failed"},
    {"error"},
    {"missing"},
};

struct findings {
    json_t *tests;  /* id to status */
    json_t *groups; /* an id that stands for others, to an array of those */
    bool strict;
};

static const struct status *find_status(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(statuses); i++)
        if (strcmp(statuses[i].name, name) == 0)
            return &statuses[i];
    return NULL;
}

const char *test_report_obstacle(struct bytes records)
{
    const char *kind = bytes_take_string(&records);

    return kind && strcmp(kind, "obstacle") == 0 ? bytes_take_string(&records) : NULL;
}

static json_t *group_of(json_t *groups, const char *id)
{
    if (!json_object_get(groups, id))
        json_object_set_new(groups, id, json_array());
    return json_object_get(groups, id);
}

static void read_records(struct bytes records, const struct findings *findings)
{
    json_t *group = NULL;

    for (const char *kind, *id;
         (kind = bytes_take_string(&records)) && (id = bytes_take_string(&records));) {
        if (find_status(kind))
            json_object_set_new(findings->tests, id, json_string(kind));
        else if (strcmp(kind, "group") == 0)
            group = group_of(findings->groups, id);
        else if (strcmp(kind, "member") == 0)
            json_array_append_new(group, json_string(id));
    }
}

static void add_missing(const struct findings *findings, const json_t *ids)
{
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));

        if (!json_object_get(findings->tests, id) &&
            json_array_size(json_object_get(findings->groups, id)) == 0)
            json_object_set_new(findings->tests, id, json_string("missing"));
    }
}

static bool has_merit(const json_t *status_name, enum merit merit)
{
    const struct status *status = find_status(json_string_value(status_name));

    return status && (status->merits & merit);
}

static bool is_true(const struct findings *findings, const char *id, enum merit merit)
{
    const json_t *status = json_object_get(findings->tests, id);
    const json_t *members = json_object_get(findings->groups, id);

    if (status)
        return has_merit(status, merit);
    for (size_t i = 0; i < json_array_size(members); i++)
        if (!has_merit(
                json_object_get(findings->tests, json_string_value(json_array_get(members, i))),
                merit))
            return false;
    return true;
}

/* Adds the grades of `ids` to `report`, and returns whether all are true. */
static bool grade(const struct findings *findings, const json_t *ids, enum merit merit,
                  json_t *report)
{
    json_t *grades = json_object();
    bool all = true;

    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));

        if (json_object_get(grades, id))
            continue;

        bool good = is_true(findings, id, findings->strict ? MERIT_STRICT : merit);
        json_object_set_new(grades, id, json_boolean(good));
        all &= good;
    }
    json_object_set_new(report, merit == MERIT_FIXED ? "fail_to_pass" : "pass_to_pass", grades);
    return all;
}

json_t *test_report_new(struct bytes records, const struct test_ids *ids, bool strict)
{
    json_auto_t *groups = json_object();
    struct findings findings = {json_object(), groups, strict};
    bool any_ran = false;
    bool any_passed = false;
    bool all_green = true;
    const char *id;
    const json_t *status;

    read_records(records, &findings);
    add_missing(&findings, ids->tests);
    add_missing(&findings, ids->fail_to_pass);
    add_missing(&findings, ids->pass_to_pass);
    json_object_foreach(findings.tests, id, status) {
        bool is_green = has_merit(status, MERIT_GREEN);

        any_ran |= is_green || strcmp(json_string_value(status), "failed") == 0;
        any_passed |= is_green && strcmp(json_string_value(status), "skipped") != 0;
        all_green &= strict ? has_merit(status, MERIT_STRICT) : is_green;
    }

    json_t *report =
        json_pack("{so sb}", "tests", findings.tests, "all_passed", any_passed && all_green);
    if (ids->fail_to_pass || ids->pass_to_pass) {
        bool fixed = grade(&findings, ids->fail_to_pass, MERIT_FIXED, report);
        bool kept = grade(&findings, ids->pass_to_pass, MERIT_KEPT, report);

        json_object_set_new(report, "resolved", json_boolean(any_ran && fixed && kept));
    }
    return report;
}
