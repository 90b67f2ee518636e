#include "daemon/methods/service/service.h"
#include "protocol/embed.h"

struct bytes discover_document(void);
EMBED_FILE(discover_document, "protocol/openrpc.json")

struct call_status method_discover(struct call *call, void *context)
{
    struct bytes text = discover_document();

    (void)context;
    return call_answer(call, xcheck(json_loadb((const char *)text.data, text.size, 0, NULL)));
}
