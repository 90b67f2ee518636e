/*
 * The guest: PID 1 of every sandbox, which runs commands and moves files for the daemon.
 *
 * This folder is PID 1, one loop that never blocks. A request becomes a stream, then a job or a
 * background process, whose run starts a task, which hires a worker from the crew. Whatever may
 * block, needs a user's rights or starts a process is done in worker/, by a second process that
 * runs this same program. disk/ has the disk watch.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/guest/init/init.h"
#include "daemon/guest/ipc/mode.h"
#include "daemon/guest/worker/exec/login.h"
#include "daemon/guest/worker/worker.h"

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";

    if (argc <= 1 && getpid() == 1)
        init_run();
    if (strcmp(mode, MODE_WORKER) == 0 && getppid() == 1)
        return worker_main();
    if (strcmp(mode, MODE_VARIABLES) == 0)
        return login_variables_main();
    if (strcmp(mode, MODE_PATH) == 0)
        return login_path_main();
    if (strcmp(mode, MODE_RUN) == 0 && argc > 2)
        return login_run_main(argv + 2);

    fputs(MODE_PROGRAM_NAME ": this program serves only as PID 1 of a sandbox, with no arguments; "
                            "let sandboxd start it\n",
          stderr);
    return EXIT_FAILURE;
}
