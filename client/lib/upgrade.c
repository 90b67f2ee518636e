#include "client/lib/upgrade.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/lib/error.h"
#include "client/lib/tcp.h"
#include "protocol/base64.h"

#define HANDSHAKE_GUID "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
#define NONCE_SIZE 16
#define SHA1_SIZE 20

/* What does not fit is cut off, and is nothing that a gateway sends. */
struct response {
    char name[32]; /* of the header that is being read */
    bool is_in_value;
    char proof[32];
    char timeout[16];
    char body[4096];
    bool is_complete;
};

static void add_piece(char *text, size_t capacity, const char *piece, size_t size)
{
    strncat(text, piece, MIN(size, capacity - strlen(text) - 1));
}

static int on_name(http_parser *parser, const char *piece, size_t size)
{
    struct response *response = parser->data;
    if (response->is_in_value)
        response->name[0] = '\0';
    response->is_in_value = false;
    add_piece(response->name, sizeof(response->name), piece, size);
    return 0;
}

static int on_value(http_parser *parser, const char *piece, size_t size)
{
    struct response *response = parser->data;
    response->is_in_value = true;
    if (strcasecmp(response->name, "Sec-WebSocket-Accept") == 0)
        add_piece(response->proof, sizeof(response->proof), piece, size);
    else if (strcasecmp(response->name, "Sandboxd-Timeout") == 0)
        add_piece(response->timeout, sizeof(response->timeout), piece, size);
    return 0;
}

static int on_body(http_parser *parser, const char *piece, size_t size)
{
    struct response *response = parser->data;
    add_piece(response->body, sizeof(response->body), piece, size);
    return 0;
}

static int on_complete(http_parser *parser)
{
    struct response *response = parser->data;
    response->is_complete = true;
    return 0;
}

/* Sets `proof` to what the response must show. */
static bool write_request(struct sandboxd_stream *stream, const struct sandboxd_url *url,
                          const char *key, char *proof)
{
    uint8_t random[NONCE_SIZE], digest[SHA1_SIZE];
    char nonce[2 * NONCE_SIZE + sizeof(HANDSHAKE_GUID)] = "", *request;
    if (stream->libraries->gnutls_rnd(GNUTLS_RND_NONCE, random, sizeof(random)) < 0)
        return false;
    size_t length = base64_encode(random, sizeof(random), nonce);
    memcpy(nonce + length, HANDSHAKE_GUID, sizeof(HANDSHAKE_GUID));
    if (stream->libraries->gnutls_hash_fast(GNUTLS_DIG_SHA1, nonce, strlen(nonce), digest) < 0)
        return false;
    base64_encode(digest, sizeof(digest), proof);

    int size = asprintf(&request,
                        "GET %.*s/rpc HTTP/1.1\r\nHost: %.*s\r\nAuthorization: Bearer %s\r\n"
                        "Connection: Upgrade\r\nUpgrade: websocket\r\n"
                        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %.*s\r\n\r\n",
                        url->prefix.size, url->prefix.text, url->authority.size,
                        url->authority.text, key, (int)length, nonce);
    if (size < 0)
        return false;
    bool is_written = sandboxd_stream_write(stream, request, (size_t)size);
    free(request);
    return is_written;
}

/* Returns 0, or an errno. */
static int read_response(struct sandboxd_stream *stream, http_parser *parser, int64_t deadline)
{
    static const http_parser_settings settings = {.on_header_field = on_name,
                                                  .on_header_value = on_value,
                                                  .on_body = on_body,
                                                  .on_message_complete = on_complete};
    const struct response *response = parser->data;
    struct sandboxd_queue *unread = &stream->unread;
    int cause = 0;
    while (!cause && !response->is_complete && !parser->http_errno) {
        if (!(cause = sandboxd_stream_await(stream, deadline)))
            cause = sandboxd_stream_read(stream);
        if (sandboxd_queue_size(unread) > 0)
            unread->start += stream->libraries->http_parser_execute(
                parser, &settings, unread->data + unread->start, sandboxd_queue_size(unread));
    }
    return cause;
}

static struct sandboxd_error *explain_refusal(const struct sandboxd_url *url, unsigned status,
                                              const char *body)
{
    json_auto_t *answer = json_loads(body, 0, NULL);
    const json_t *error = json_object_get(answer, "error");
    const char *kind = json_string_value(json_object_get(json_object_get(error, "data"), "kind"));
    if (kind && strcmp(kind, "engine_unavailable") != 0)
        return sandboxd_error_from_json(error);
    if (status >= HTTP_STATUS_BAD_GATEWAY && status <= HTTP_STATUS_GATEWAY_TIMEOUT)
        return sandboxd_error_new("daemon_unavailable",
                                  "the gateway at %s cannot reach its daemon (status %u): try "
                                  "again, or see its log",
                                  url->text, status);
    return sandboxd_error_new(
        "protocol_error", "%s does not answer as sandboxd-gateway does: check the URL", url->text);
}

struct sandboxd_error *sandboxd_upgrade(struct sandboxd_stream *stream,
                                        const struct sandboxd_url *url, const char *key,
                                        int64_t deadline, long *timeout)
{
    struct response response = {0};
    char proof[sizeof(response.proof)] = "";
    if (!write_request(stream, url, key, proof))
        return sandboxd_error_no_memory();

    http_parser parser = {.data = &response};
    stream->libraries->http_parser_init(&parser, HTTP_RESPONSE);
    int cause = read_response(stream, &parser, deadline);
    if (cause && !parser.status_code)
        return sandboxd_tcp_error(url, cause);
    if (!response.is_complete || parser.status_code != HTTP_STATUS_SWITCHING_PROTOCOLS ||
        strcmp(response.proof, proof) != 0)
        return explain_refusal(url, parser.status_code, response.body);
    *timeout = strtol(response.timeout, NULL, 10);
    return NULL;
}
