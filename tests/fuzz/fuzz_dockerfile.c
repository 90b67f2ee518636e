/* A Dockerfile. */
#include "daemon/backend/docker/image/dockerfile.h"
#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_ERROR struct error *error = dockerfile_check("Dockerfile", (struct bytes){data, size});

    if (error)
        harness_check_error(error, ERROR_UNSUPPORTED);
    return 0;
}
