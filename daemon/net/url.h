/* The parts of an http:// or https:// URL, as libcurl reads it. */
#pragma once

#include <stdbool.h>

struct url {
    char *whole; /* with its port and a path, even if they were left out */
    char *host;  /* an IPv6 address is in brackets */
    char *port;
    bool is_https;
    bool has_user;
    bool has_path; /* other than `/` */
};

#define AUTO_URL __attribute__((cleanup(url_clear)))

/* `url` starts as zeros, and is to be cleared even if this fails. */
bool url_read(const char *text, struct url *url);
void url_clear(struct url *url);
