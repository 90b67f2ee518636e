#include "daemon/gateway/http/certificate.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct certificate {
    gnutls_certificate_credentials_t credentials;
    size_t holders;
};

/* GnuTLS would say neither which file failed nor why, and would wait for ever on a pipe. */
static struct error *check_file(const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0 || access(path, R_OK) < 0)
        return error_new(ERROR_FILE_ERROR, "cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return error_new(ERROR_FILE_ERROR, "%s is not a regular file", path);
    return NULL;
}

struct error *certificate_load(const char *chain_file, const char *key_file,
                               struct certificate **certificate)
{
    gnutls_certificate_credentials_t credentials = NULL;
    struct error *error;

    if ((error = check_file(chain_file)) || (error = check_file(key_file)))
        return error;
    gnutls_certificate_allocate_credentials(&credentials);

    int result = gnutls_certificate_set_x509_key_file(xcheck(credentials), chain_file, key_file,
                                                      GNUTLS_X509_FMT_PEM);

    if (result < 0) {
        gnutls_certificate_free_credentials(credentials);
        return error_new(ERROR_INVALID_PARAMS,
                         "%s and %s are not a certificate and its key in PEM (%s)", chain_file,
                         key_file, gnutls_strerror(result));
    }
    *certificate = xmalloc(sizeof(**certificate));
    **certificate = (struct certificate){credentials, 1};
    return NULL;
}

struct certificate *certificate_present(struct certificate *certificate, gnutls_session_t session)
{
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, certificate->credentials);
    certificate->holders++;
    return certificate;
}

void certificate_release(struct certificate *certificate)
{
    if (!certificate || --certificate->holders > 0)
        return;
    gnutls_certificate_free_credentials(certificate->credentials);
    free(certificate);
}
