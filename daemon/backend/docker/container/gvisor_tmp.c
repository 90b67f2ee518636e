#include "daemon/backend/docker/container/gvisor_tmp.h"

#include <string.h>

#include "daemon/backend/docker/spec/guest_archive.h"
#include "protocol/scratch.h"

/* A shim, such as io.containerd.runsc.v1, has no path. */
bool gvisor_tmp_is_at_risk(const struct engine_features *features, const char *runtime)
{
    const char *name = runtime ? runtime : features->default_runtime;
    const char *path = reply_string(json_object_get(features->runtimes, name), "path");

    return strstr(name, "runsc") || strstr(name, "gvisor") || strstr(path, "runsc");
}

struct job *gvisor_tmp_keep(struct engine *engine, enum engine_lane lane, const char *container,
                            engine_reply_fn *done, void *context)
{
    static const uint8_t note[] = "This file keeps gVisor from putting /tmp in memory.\n";
    AUTO_BUFFER struct buffer tar = guest_archive_pack_files(
        (const char *[]){SCRATCH_KEEPER, NULL}, (struct bytes){note, sizeof(note) - 1});
    const struct engine_request request = {lane, "PUT", "/containers/{}/archive?path={}",
                                           .names = {container, "/tmp"}, .tar = buffer_bytes(&tar)};

    return engine_call(engine, &request, done, context);
}
