/* What envd serves, each in the file of its name. */
#pragma once

#include "daemon/gateway/e2b/envd/connect.h"

extern const struct connect_procedure process_procedures[];
extern const struct connect_procedure filesystem_procedures[];
extern const struct connect_procedure watcher_procedures[];

void download_serve(struct request *request);
void upload_serve(struct request *request);
