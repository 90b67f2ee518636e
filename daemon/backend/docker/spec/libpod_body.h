/* Turns a body of Docker's POST /containers/create into one for Podman's own API. */
#pragma once

#include <jansson.h>

/* A new object. It knows the keys that container_body.c sets, and no others. */
json_t *libpod_body_from(const json_t *docker_body);
