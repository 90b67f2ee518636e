/*
 * Creates and removes the host folders of persistent files: PERSIST_DIR/FILES/workdir and
 * PERSIST_DIR/FILES/home. They may hold setuid files, so only the daemon can enter their parents.
 */
#pragma once

#include "daemon/backend/docker/api/ownership.h"
#include "protocol/error.h"

#define PERSISTENCE_WORKDIR "workdir"
#define PERSISTENCE_HOME "home"

/* New paths: of a task's folder, and of OWNED_WORKDIR or OWNED_HOME in it. */
char *persistence_folder(const char *persist_dir, const char *files);
char *persistence_path(const char *persist_dir, const char *files, enum owned_kind kind);

/* Makes those that are missing. */
struct error *persistence_prepare(const char *persist_dir, const char *files) MUST_USE;

/* Removes a task's folder, once each of the two in it is empty or a plain file. */
struct error *persistence_remove(const char *persist_dir, const char *files) MUST_USE;
