#include "client/lib/stream.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/lib/error.h"
#include "client/lib/tcp.h"

#define READ_SIZE ((size_t)256 << 10)
#define RECORD_SIZE ((size_t)16 << 10)

/* Records are collected, so that many share a system call, and none is ever half written. */
static ssize_t collect_record(gnutls_transport_ptr_t unsent, const void *data, size_t size)
{
    return sandboxd_queue_append(unsent, data, size) ? (ssize_t)size : -1;
}

static struct sandboxd_error *load_authorities(struct sandboxd_stream *stream, const char *ca_file)
{
    const struct sandboxd_libraries *call = stream->libraries;
    if (call->gnutls_certificate_allocate_credentials(&stream->authorities) < 0)
        return sandboxd_error_no_memory();
    if (!ca_file)
        call->gnutls_certificate_set_x509_system_trust(stream->authorities);
    else if (call->gnutls_certificate_set_x509_trust_file(stream->authorities, ca_file,
                                                          GNUTLS_X509_FMT_PEM) <= 0)
        return sandboxd_error_new("bad_certificate",
                                  "cannot read a certificate from %s: SANDBOXD_CA_FILE must name "
                                  "a file in PEM",
                                  ca_file);
    return NULL;
}

static bool is_address(const char *host)
{
    return strchr(host, ':') || inet_pton(AF_INET, host, &(struct in_addr){0}) == 1;
}

static bool start_session(struct sandboxd_stream *stream, const char *host)
{
    const struct sandboxd_libraries *call = stream->libraries;
    gnutls_session_t tls;
    if (call->gnutls_init(&tls, GNUTLS_CLIENT | GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS) < 0)
        return false;
    stream->tls = tls;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how GnuTLS takes a descriptor. */
    call->gnutls_transport_set_ptr2(tls, (void *)(intptr_t)stream->fd, &stream->unsent);
    call->gnutls_transport_set_push_function(tls, collect_record);
    call->gnutls_session_set_verify_cert(tls, host, 0);
    return call->gnutls_set_default_priority_append(tls, "-VERS-TLS1.0:-VERS-TLS1.1", NULL, 0) ==
               0 &&
           call->gnutls_credentials_set(tls, GNUTLS_CRD_CERTIFICATE, stream->authorities) == 0 &&
           (is_address(host) ||
            call->gnutls_server_name_set(tls, GNUTLS_NAME_DNS, host, strlen(host)) == 0);
}

static const char *describe_certificate(unsigned status)
{
    if (status & GNUTLS_CERT_SIGNER_NOT_FOUND)
        return "is from an unknown authority: name that authority's file in SANDBOXD_CA_FILE";
    if (status & GNUTLS_CERT_UNEXPECTED_OWNER)
        return "is for another host: use a name that it lists";
    if (status & (GNUTLS_CERT_EXPIRED | GNUTLS_CERT_NOT_ACTIVATED))
        return "has expired or is not valid yet: renew it, or check the clock";
    return "cannot be verified: check SANDBOXD_CA_FILE";
}

static struct sandboxd_error *explain(const struct sandboxd_stream *stream,
                                      const struct sandboxd_url *url, int code)
{
    const struct sandboxd_libraries *call = stream->libraries;
    if (code == GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR)
        return sandboxd_error_new(
            "bad_certificate", "the certificate of %s %s", url->text,
            describe_certificate(call->gnutls_session_get_verify_cert_status(stream->tls)));
    if (code == GNUTLS_E_PREMATURE_TERMINATION || code == GNUTLS_E_PULL_ERROR)
        return sandboxd_tcp_error(url, ECONNRESET);
    const char *cause = call->gnutls_strerror(code);
    return sandboxd_error_new("protocol_error",
                              "TLS with %s failed (%.*s): check whether it serves http or https",
                              url->text, (int)strcspn(cause, "."), cause);
}

static struct sandboxd_error *secure(struct sandboxd_stream *stream, const struct sandboxd_url *url,
                                     int64_t deadline)
{
    if (!start_session(stream, url->host))
        return sandboxd_error_new("unsupported", "GnuTLS cannot start a session: check its "
                                                 "system-wide configuration");
    for (int code; (code = stream->libraries->gnutls_handshake(stream->tls)) < 0;) {
        if (stream->libraries->gnutls_error_is_fatal(code))
            return explain(stream, url, code);
        int cause = sandboxd_stream_await(stream, deadline);
        if (cause)
            return sandboxd_tcp_error(url, cause);
    }
    return NULL;
}

struct sandboxd_error *sandboxd_stream_open(struct sandboxd_stream *stream,
                                            const struct sandboxd_url *url, const char *ca_file,
                                            int64_t deadline)
{
    struct sandboxd_error *error = url->is_secure ? load_authorities(stream, ca_file) : NULL;
    if (!error)
        error = sandboxd_tcp_connect(url, deadline, &stream->fd);
    return error || !url->is_secure ? error : secure(stream, url, deadline);
}

void sandboxd_stream_close(struct sandboxd_stream *stream)
{
    if (stream->tls)
        stream->libraries->gnutls_deinit(stream->tls);
    if (stream->authorities)
        stream->libraries->gnutls_certificate_free_credentials(stream->authorities);
    if (stream->fd >= 0)
        close(stream->fd);
    sandboxd_queue_clear(&stream->unsent);
    sandboxd_queue_clear(&stream->unread);
}

bool sandboxd_stream_write(struct sandboxd_stream *stream, const char *data, size_t size)
{
    if (!stream->tls)
        return size == 0 || sandboxd_queue_append(&stream->unsent, data, size);
    for (size_t done = 0; done < size;) {
        ssize_t taken =
            stream->libraries->gnutls_record_send(stream->tls, data + done, size - done);
        if (taken <= 0)
            return false;
        done += (size_t)taken;
    }
    return true;
}

bool sandboxd_stream_flush(struct sandboxd_stream *stream)
{
    struct sandboxd_queue *unsent = &stream->unsent;
    size_t size = sandboxd_queue_size(unsent);
    ssize_t sent =
        size > 0 ? send(stream->fd, unsent->data + unsent->start, size, MSG_NOSIGNAL) : 0;
    if (sent >= 0) {
        unsent->start += (size_t)sent;
    } else if (errno != EAGAIN && errno != EINTR) {
        unsent->start = unsent->end;
        shutdown(stream->fd, SHUT_RDWR);
    }
    return sent > 0;
}

/* Each read has room for a whole record, so that nothing waits where poll() cannot see it. */
static int read_records(struct sandboxd_stream *stream, char *room)
{
    for (size_t size = 0; size + RECORD_SIZE <= READ_SIZE;) {
        ssize_t code = stream->libraries->gnutls_record_recv(stream->tls, room + size, RECORD_SIZE);
        if (code == GNUTLS_E_AGAIN || code == GNUTLS_E_INTERRUPTED)
            break;
        if (code == 0 || code == GNUTLS_E_PREMATURE_TERMINATION || code == GNUTLS_E_PULL_ERROR)
            return EPIPE;
        if (code < 0)
            return EPROTO;
        size += (size_t)code;
        stream->unread.end += (size_t)code;
    }
    return 0;
}

int sandboxd_stream_read(struct sandboxd_stream *stream)
{
    char *room = sandboxd_queue_reserve(&stream->unread, READ_SIZE);
    if (!room)
        return ENOMEM;
    if (stream->tls)
        return read_records(stream, room);

    ssize_t received = recv(stream->fd, room, READ_SIZE, 0);
    if (received < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : errno;
    stream->unread.end += (size_t)received;
    return received > 0 ? 0 : EPIPE;
}

int sandboxd_stream_await(struct sandboxd_stream *stream, int64_t deadline)
{
    sandboxd_stream_flush(stream);
    short events = sandboxd_queue_size(&stream->unsent) > 0 ? POLLIN | POLLOUT : POLLIN;
    return sandboxd_tcp_await(stream->fd, events, deadline);
}
