/* A request to a route: in any pieces it reads the same, and it stays below the route's URL. */
#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/net/header.h"
#include "daemon/tunnel/request_reader.h"
#include "daemon/tunnel/route_request.h"
#include "protocol/memory.h"
#include "tests/fuzz/harness.h"

#define BASE "https://api.example.com/v1"

/* As a server would that decodes the path, takes `\` for `/`, and then resolves its dots. */
static void check_url(const char *url)
{
    AUTO_FREE char *path = xstrndup(url, strcspn(url, "?"));
    char *decoded = curl_easy_unescape(NULL, path, 0, NULL);
    char *rest = decoded + strlen(BASE);

    REQUIRE(strncmp(url, BASE, strlen(BASE)) == 0 && strchr("/?", url[strlen(BASE)]));
    REQUIRE(!strpbrk(url, " \t\r\n#"));
    for (const char *segment; (segment = strsep(&rest, "/\\"));)
        REQUIRE(strcmp(segment, "..") != 0);
    curl_free(decoded);
}

static void check_headers(const json_t *sent)
{
    json_auto_t *own = json_pack("[s]", "X-Key: own");
    json_auto_t *headers = route_request_headers(sent, own);

    for (size_t i = 0; i < json_array_size(headers); i++) {
        const char *line = json_string_value(json_array_get(headers, i));

        REQUIRE(!strpbrk(line, "\r\n") && !header_is(line, "Host"));
        REQUIRE(!header_is(line, "Content-Length") && !header_is(line, "Transfer-Encoding"));
        REQUIRE(header_is(line, "x_key") == (i + 1 == json_array_size(headers)));
    }
}

static void check_request(const struct request_reader *request)
{
    const char *rest;
    AUTO_FREE char *name = route_request_name(request->target, 1, &rest);
    AUTO_FREE char *url = name ? route_request_url(BASE, rest) : NULL;

    REQUIRE(request->body_size == REQUEST_CHUNKED ||
            (size_t)request->body_size == request->body.size);
    if (url)
        check_url(url);
    check_headers(request->headers);
}

static bool is_good(const struct request_reader *request)
{
    return request->progress == REQUEST_WHOLE && !request->problem;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct request_reader whole, pieces;

    request_reader_init(&whole);
    request_reader_init(&pieces);
    request_reader_feed(&whole, (struct bytes){data, size});
    for (size_t i = 0; i < size; i++)
        request_reader_feed(&pieces, (struct bytes){data + i, 1});
    if (is_good(&whole))
        check_request(&whole);
    if (is_good(&pieces))
        check_request(&pieces);
    if (is_good(&whole) && is_good(&pieces))
        REQUIRE(strcmp(whole.target, pieces.target) == 0 &&
                bytes_equal(buffer_bytes(&whole.body), buffer_bytes(&pieces.body)));
    request_reader_clear(&whole);
    request_reader_clear(&pieces);
    return 0;
}
