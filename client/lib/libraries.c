#include "client/lib/libraries.h"

#include <dlfcn.h>
#include <string.h>

#include "client/lib/error.h"

struct function {
    const char *name;
    size_t offset;
};

#define FUNCTION(name) {#name, offsetof(struct sandboxd_libraries, name)},

static const struct function gnutls[] = {SANDBOXD_GNUTLS_FUNCTIONS(FUNCTION){0}};
static const struct function wslay[] = {SANDBOXD_WSLAY_FUNCTIONS(FUNCTION){0}};
static const struct function http[] = {SANDBOXD_HTTP_FUNCTIONS(FUNCTION){0}};

static bool load(struct sandboxd_libraries *libraries, const char *file,
                 const struct function *functions)
{
    void *library = dlopen(file, RTLD_LAZY);
    for (; library && functions->name; functions++) {
        void *address = dlsym(library, functions->name);
        if (!address)
            return false;
        memcpy((char *)libraries + functions->offset, (const void *)&address, sizeof(address));
    }
    return library;
}

struct sandboxd_error *sandboxd_libraries_load(struct sandboxd_libraries *libraries)
{
    /* They would bring a second C library with them, and crash. */
    if (!dlsym(RTLD_DEFAULT, "malloc"))
        return sandboxd_error_new("unsupported", "a program that is linked with -static cannot use "
                                                 "a URL: link it with the shared C library");
    /* Debian has the minor version in http-parser's name, and other systems do not. */
    if (load(libraries, "libgnutls.so.30", gnutls) && load(libraries, "libwslay.so.1", wslay) &&
        (load(libraries, "libhttp_parser.so.2", http) ||
         load(libraries, "libhttp_parser.so.2.9", http)))
        return NULL;
    return sandboxd_error_new(
        "unsupported", "a URL needs GnuTLS, wslay and http-parser to be installed: %s", dlerror());
}
