/* A certificate chain and its private key. A connection holds the one that it began with. */
#pragma once

#include <gnutls/gnutls.h>

#include "protocol/error.h"

struct certificate;

/* Both files are PEM. The caller holds `*certificate`. */
struct error *certificate_load(const char *chain_file, const char *key_file,
                               struct certificate **certificate) MUST_USE;

/* Has `session` present it, and returns one more hold, which must outlive the session's use. */
struct certificate *certificate_present(struct certificate *certificate, gnutls_session_t session);

void certificate_release(struct certificate *certificate); /* accepts NULL */
