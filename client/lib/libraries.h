/*
 * The libraries that only a URL needs. They are loaded when one is used: linked, they would triple
 * the time that a program takes to start, and every static link would have to name them.
 */
#pragma once

#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <http_parser.h>
#include <wslay/wslay.h>

#include "client/lib/sandboxd.h"

#pragma GCC visibility push(hidden)

#define SANDBOXD_GNUTLS_FUNCTIONS(X)            \
    X(gnutls_certificate_allocate_credentials)  \
    X(gnutls_certificate_free_credentials)      \
    X(gnutls_certificate_set_x509_system_trust) \
    X(gnutls_certificate_set_x509_trust_file)   \
    X(gnutls_credentials_set)                   \
    X(gnutls_deinit)                            \
    X(gnutls_error_is_fatal)                    \
    X(gnutls_handshake)                         \
    X(gnutls_hash_fast)                         \
    X(gnutls_init)                              \
    X(gnutls_record_recv)                       \
    X(gnutls_record_send)                       \
    X(gnutls_rnd)                               \
    X(gnutls_server_name_set)                   \
    X(gnutls_session_get_verify_cert_status)    \
    X(gnutls_session_set_verify_cert)           \
    X(gnutls_set_default_priority_append)       \
    X(gnutls_strerror)                          \
    X(gnutls_transport_set_ptr2)                \
    X(gnutls_transport_set_push_function)

#define SANDBOXD_WSLAY_FUNCTIONS(X)        \
    X(wslay_event_config_set_no_buffering) \
    X(wslay_event_context_client_init)     \
    X(wslay_event_context_free)            \
    X(wslay_event_get_close_received)      \
    X(wslay_event_queue_msg)               \
    X(wslay_event_recv)                    \
    X(wslay_event_send)                    \
    X(wslay_event_set_error)               \
    X(wslay_event_want_read)

#define SANDBOXD_HTTP_FUNCTIONS(X) \
    X(http_parser_execute)         \
    X(http_parser_init)            \
    X(http_parser_parse_url)

struct sandboxd_libraries {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a name. */
#define SANDBOXD_POINTER(name) __typeof__(name) *name;
    SANDBOXD_GNUTLS_FUNCTIONS(SANDBOXD_POINTER)
    SANDBOXD_WSLAY_FUNCTIONS(SANDBOXD_POINTER)
    SANDBOXD_HTTP_FUNCTIONS(SANDBOXD_POINTER)
#undef SANDBOXD_POINTER
};

/* They stay loaded for good. */
struct sandboxd_error *sandboxd_libraries_load(struct sandboxd_libraries *libraries);

#pragma GCC visibility pop
