#include "daemon/guest/system/gvisor.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "protocol/memory.h"

/* gVisor's whole line is "BOOT_IMAGE=/vmlinuz-RELEASE-gvisor quiet". */
#define SIGNATURE "-gvisor quiet\n"
#define LINE_SIZE 128

bool gvisor_is_kernel(void)
{
    AUTO_CLOSE int file = open("/proc/cmdline", O_RDONLY | O_CLOEXEC);
    char line[LINE_SIZE] = "";

    return file >= 0 && read(file, line, sizeof(line) - 1) > 0 && strstr(line, SIGNATURE);
}
