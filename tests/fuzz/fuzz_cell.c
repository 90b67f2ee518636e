/* An interpreter's records: whatever they hold, the report can be sent as JSON. */
#include <stdlib.h>

#include "daemon/methods/code/cell_report.h"
#include "protocol/memory.h"
#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cell_report report = {0};
    struct bytes rest = {data, size};
    enum field field;

    for (size_t length; message_read_header(rest, &field, &length);) {
        bytes_take(&rest, MESSAGE_HEADER_SIZE);
        cell_report_add(&report, field, bytes_take(&rest, length));
    }
    REQUIRE(report.main <= json_array_size(report.results));

    json_auto_t *whole = json_pack("[O? O?]", report.results, report.error);
    AUTO_FREE char *text = json_dumps(whole, 0);
    json_auto_t *again = json_loads(text, 0, NULL);
    REQUIRE(json_equal(whole, again));
    cell_report_clear(&report);
    return 0;
}
