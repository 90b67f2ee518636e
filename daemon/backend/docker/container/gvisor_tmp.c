#include "daemon/backend/docker/container/gvisor_tmp.h"

#include "daemon/backend/docker/spec/guest_archive.h"
#include "protocol/scratch.h"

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
