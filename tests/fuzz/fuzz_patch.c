/* A patch, and what a sandbox's git and patch say of its files. */
#include "daemon/methods/repo/patch_files.h"
#include "daemon/methods/repo/patch_text.h"
#include "tests/fuzz/harness.h"

static void read_patch(struct bytes input)
{
    struct patch_text exact = {0}, repaired = {0};
    bool is_exact = patch_text_read(&exact, input, PATCH_EXACT);
    bool is_repaired = patch_text_read(&repaired, input, PATCH_REPAIRED);

    REQUIRE(is_exact || exact.notes.size > 0);
    /* What needs no repair gets none. */
    REQUIRE(!is_exact || (is_repaired && harness_same_bytes(buffer_bytes(&exact.text),
                                                            buffer_bytes(&repaired.text))));
    REQUIRE(patch_text_read(&repaired, input, PATCH_TEXT_ONLY) || repaired.notes.size > 0);
    patch_text_clear(&exact);
    patch_text_clear(&repaired);
}

static void read_listings(struct bytes input)
{
    json_auto_t *files = json_object();

    patch_files_read_numstat(input, files);
    patch_files_read_dry_run(input, files);

    json_auto_t *all = patch_files_with_folders(files);
    REQUIRE(json_object_size(all) <= patch_files_size_with_folders(files));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_patch((struct bytes){data, size});
    read_listings((struct bytes){data, size});
    return 0;
}
