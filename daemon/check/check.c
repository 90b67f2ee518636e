#include "daemon/check/check.h"

#include "daemon/check/host.h"
#include "daemon/check/routes.h"
#include "daemon/check/trial.h"

bool check_run(const struct config_flags *flags)
{
    struct check_report *report = check_report_new();
    struct config *config = NULL;
    AUTO_ERROR struct error *error = config_load(flags, &config);

    if (error) {
        check_report_add(report, CHECK_ERROR, "configuration: %s", error->message);
    } else {
        check_report_add(report, CHECK_OK, "configuration: %s",
                         config->path ? config->path : "no file, so the defaults");
        check_host(report, config);
        check_routes(report, config);
        check_trial(report, config);
        config_free(config);
    }
    return check_report_finish(report);
}
