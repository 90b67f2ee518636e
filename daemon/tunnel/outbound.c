#include "daemon/tunnel/outbound.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/timer.h"
#include "daemon/config/upstream_proxy.h"
#include "daemon/net/header.h"
#include "daemon/net/transfers.h"

#define MAX_IDLE_CONNECTIONS 16
#define IDLE_SECONDS 60.0
#define CONNECT_SECONDS 30L
#define MAX_REPLY_HEAD ((size_t)64 << 10)

#define STATUS_OK 200
#define STATUS_REDIRECT 300
#define STATUS_PROXY_AUTHENTICATION 407

#define PROXY_WANTS_CREDENTIALS "the upstream proxy wants other credentials"

struct outbound {
    struct event_base *base;
    const struct config *config;
    struct transfers *transfers; /* NULL while it is not in use */
    size_t calls;
    struct timer *idle;
};

struct outbound_call {
    struct outbound *outbound;
    CURL *easy;
    struct curl_slist *sent;
    bool is_proxied;
    bool is_paused;
    json_t *headers; /* of the reply, until they are passed on */
    size_t head_size;
    bool is_chunked;
    const char *failure; /* where it says more than libcurl would */
    const struct outbound_handler *handler;
    void *context;
};

/* The reply. */

static size_t give_up(struct outbound_call *call, const char *failure)
{
    call->failure = failure;
    return 0;
}

static bool end_head(struct outbound_call *call)
{
    json_auto_t *headers = TAKE(call->headers);
    long status = 0;

    curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status == STATUS_PROXY_AUTHENTICATION && call->is_proxied)
        return give_up(call, PROXY_WANTS_CREDENTIALS);
    if (status < STATUS_OK) {
        call->headers = xcheck(json_array());
        return true;
    }
    for (size_t i = json_array_size(headers); call->is_chunked && i-- > 0;)
        if (header_is(json_string_value(json_array_get(headers, i)), "Content-Length"))
            json_array_remove(headers, i);
    call->handler->head(call->context, (int)status, headers);
    return true;
}

/* Status lines and trailers come here too. */
static size_t on_header(char *data, size_t one, size_t size, void *context)
{
    struct outbound_call *call = context;
    size_t length = size;

    (void)one;
    if (!call->headers)
        return size;
    if ((call->head_size += size) > MAX_REPLY_HEAD)
        return give_up(call, "the reply's head is too long");
    while (length > 0 && (data[length - 1] == '\n' || data[length - 1] == '\r'))
        length--;
    if (length == 0)
        return end_head(call) ? size : 0;
    if (!header_is_valid(data, length))
        return size;

    AUTO_FREE char *line = xstrndup(data, length);
    call->is_chunked |= header_is(line, "Transfer-Encoding");
    if (!header_is_hop_by_hop(line))
        json_array_append_new(call->headers, json_string_nocheck(line));
    return size;
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct outbound_call *call = context;

    (void)one;
    if (call->headers)
        return give_up(call, "the reply is not HTTP");
    if (size == 0 || call->handler->body(call->context, (struct bytes){(uint8_t *)data, size}))
        return size;
    call->is_paused = true;
    return CURL_WRITEFUNC_PAUSE;
}

static size_t on_body_wanted(char *data, size_t one, size_t size, void *context)
{
    struct outbound_call *call = context;
    size_t given = call->handler->read(call->context, (uint8_t *)data, size);

    (void)one;
    call->is_paused |= given == OUTBOUND_LATER;
    return given == OUTBOUND_LATER ? CURL_READFUNC_PAUSE : given;
}

/* Never libcurl's detailed message, which can quote the proxy's URL. */
static const char *explain(const struct outbound_call *call, CURLcode result)
{
    long tunnel_status = 0;

    curl_easy_getinfo(call->easy, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
    if (call->failure)
        return call->failure;
    if (tunnel_status == STATUS_PROXY_AUTHENTICATION)
        return PROXY_WANTS_CREDENTIALS;
    if (tunnel_status >= STATUS_REDIRECT)
        return "the upstream proxy refused, or could not connect";
    if (call->is_proxied &&
        (result == CURLE_COULDNT_CONNECT || result == CURLE_COULDNT_RESOLVE_PROXY))
        return "the upstream proxy cannot be reached";
    if (result == CURLE_PEER_FAILED_VERIFICATION)
        return "its certificate is not for that name, or not from an authority that the daemon "
               "trusts";
    if (result == CURLE_SEND_FAIL_REWIND)
        return "the server closed the connection without an answer";
    if (result != CURLE_OK)
        return curl_easy_strerror(result);
    return call->headers ? "the reply ended inside its head" : NULL;
}

static void on_done(void *owner, CURLcode result)
{
    struct outbound_call *call = owner;

    call->handler->done(call->context, explain(call, result));
}

/* The request. */

static void set_authorities(CURL *easy)
{
    const char *file = getenv("SSL_CERT_FILE");
    char *folder = getenv("SSL_CERT_DIR");

#if CURL_AT_LEAST_VERSION(7, 84, 0)
    if (!folder || !*folder)
        curl_easy_getinfo(easy, CURLINFO_CAPATH, &folder);
#endif
    /* A folder is read as needed. The system's bundle would hold up the loop at each connection. */
    if (folder && *folder) {
        curl_easy_setopt(easy, CURLOPT_CAPATH, folder);
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    }
    if (file && *file)
        curl_easy_setopt(easy, CURLOPT_CAINFO, file);
}

static struct outbound_call *call_new(struct outbound *outbound, const char *url,
                                      const struct destination *destination,
                                      const struct outbound_handler *handler, void *context)
{
    const char *proxy = upstream_proxy_for(outbound->config, destination);
    struct outbound_call *call = xmalloc(sizeof(*call));

    if (!outbound->transfers)
        outbound->transfers = transfers_new(outbound->base, MAX_IDLE_CONNECTIONS, on_done);
    outbound->calls++;
    timer_clear(outbound->idle);

    CURL *easy = xcheck(curl_easy_init());
    *call = (struct outbound_call){outbound, easy, .is_proxied = proxy != NULL, .handler = handler,
                                   .context = context};
    curl_easy_setopt(easy, CURLOPT_PRIVATE, call);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PROXY, proxy ? proxy : "");
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Otherwise a cancel waits for the thread that resolves the host's name. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
    return call;
}

/* For a new handle, only a lack of memory fails this. */
static struct outbound_call *start(struct outbound_call *call)
{
    return xcheck(transfers_add(call->outbound->transfers, call->easy) == CURLM_OK ? call : NULL);
}

static void add_line(struct outbound_call *call, const char *line)
{
    call->sent = xcheck(curl_slist_append(call->sent, line));
}

/* To libcurl, `Name:` takes a header of its own away, and `Name;` is one with no value. */
static void add_headers(struct outbound_call *call, const json_t *headers)
{
    for (size_t i = 0; i < json_array_size(headers); i++) {
        const char *line = json_string_value(json_array_get(headers, i));
        AUTO_FREE char *empty =
            *header_value(line) ? NULL : xasprintf("%.*s;", (int)strcspn(line, ":"), line);

        add_line(call, empty ? empty : line);
    }
    add_line(call, "Accept:");
    add_line(call, "Expect:");
}

static void set_method(struct outbound_call *call, const char *method, int64_t body_size)
{
    bool expects_body =
        !strcmp(method, "POST") || !strcmp(method, "PUT") || !strcmp(method, "PATCH");

    curl_easy_setopt(call->easy, CURLOPT_CUSTOMREQUEST, method);
    if (strcmp(method, "HEAD") == 0) {
        curl_easy_setopt(call->easy, CURLOPT_NOBODY, 1L);
    } else if (expects_body || body_size != 0) {
        curl_easy_setopt(call->easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(call->easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)body_size);
    }
    /* When a used connection fails, libcurl sends again a request that has no body to rewind. */
    if (expects_body && body_size == 0)
        curl_easy_setopt(call->easy, CURLOPT_FRESH_CONNECT, 1L);
    /* A server that does not read such a body would take it for the next request. */
    if (!expects_body && body_size != 0) {
        add_line(call, "Connection: close");
        curl_easy_setopt(call->easy, CURLOPT_FORBID_REUSE, 1L);
    }
}

struct outbound_call *outbound_send(struct outbound *outbound,
                                    const struct outbound_request *request,
                                    const struct outbound_handler *handler, void *context)
{
    struct outbound_call *call =
        call_new(outbound, request->url, request->destination, handler, context);
    CURL *easy = call->easy;

    call->headers = xcheck(json_array());
    add_headers(call, request->headers);
    set_method(call, request->method, request->body_size);
    set_authorities(easy);
    /* With HTTP/2, libcurl keeps in memory what comes for a transfer that is paused. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, call->sent);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_body_wanted);
    curl_easy_setopt(easy, CURLOPT_READDATA, call);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, call);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, call);
    return start(call);
}

void outbound_resume(struct outbound_call *call)
{
    if (TAKE_LEAVING(call->is_paused, false))
        curl_easy_pause(call->easy, CURLPAUSE_CONT);
}

struct outbound_call *outbound_tunnel(struct outbound *outbound,
                                      const struct destination *destination,
                                      const struct outbound_handler *handler, void *context)
{
    AUTO_FREE char *url = xasprintf("http://%s:%d", destination->host, destination->port);
    struct outbound_call *call = call_new(outbound, url, destination, handler, context);

    curl_easy_setopt(call->easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(call->easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(call->easy, CURLOPT_FRESH_CONNECT, 1L);
    return start(call);
}

int outbound_take_socket(struct outbound_call *call)
{
    curl_socket_t fd = CURL_SOCKET_BAD;

    curl_easy_getinfo(call->easy, CURLINFO_ACTIVESOCKET, &fd);
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

void outbound_call_free(struct outbound_call *call)
{
    if (!call)
        return;
    transfers_remove(call->outbound->transfers, call->easy);
    if (--call->outbound->calls == 0)
        timer_set(call->outbound->idle, IDLE_SECONDS);
    curl_easy_cleanup(call->easy);
    curl_slist_free_all(call->sent);
    json_decref(call->headers);
    free(call);
}

static void close_connections(void *context)
{
    struct outbound *outbound = context;

    transfers_free(TAKE(outbound->transfers));
}

struct outbound *outbound_new(struct event_base *base, const struct config *config)
{
    struct outbound *outbound = xmalloc(sizeof(*outbound));

    *outbound =
        (struct outbound){base, config, .idle = timer_new(base, close_connections, outbound)};
    return outbound;
}

void outbound_free(struct outbound *outbound)
{
    close_connections(outbound);
    timer_free(outbound->idle);
    free(outbound);
}
