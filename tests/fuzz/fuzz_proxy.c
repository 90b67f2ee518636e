/* A request to the proxy: what the server gets is one clean head, for the host that was judged. */
#include <string.h>

#include "daemon/tunnel/proxy_request.h"
#include "tests/fuzz/harness.h"

static void check_forward(const struct proxy_request *request)
{
    struct bytes head = buffer_bytes(&request->forward);
    AUTO_FREE char *text = xstrndup((const char *)head.data, head.size);
    AUTO_FREE char *host = xasprintf("\r\nHost: %s", request->destination.host);
    const char *first = strcasestr(text, "\r\nhost:");

    REQUIRE(strlen(text) == head.size && proxy_request_head_size(head, 0) == head.size);
    REQUIRE(first && first == strstr(text, host) && !strcasestr(first + 1, "\r\nhost:"));
    REQUIRE(!strcasestr(text, "\r\nproxy-"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes head = {data, proxy_request_head_size((struct bytes){data, size}, 0)};
    struct proxy_request request;

    if (head.size == 0 || proxy_request_parse(head, &request))
        return 0;
    REQUIRE(request.destination.host[0] && request.destination.port != 0);
    REQUIRE(!strpbrk(request.destination.host, "@/* "));
    if (!request.is_connect)
        check_forward(&request);
    buffer_clear(&request.forward);
    return 0;
}
