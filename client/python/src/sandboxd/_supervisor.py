"""
Usage: _supervisor.py FOLDER PROGRAM [ARGUMENT]...

Runs a daemon until there is input or its end, as there is however the parent dies. Then it stops
the daemon, and removes the folder.
"""

import os
import shutil
import subprocess
import sys
import threading

STOP_SECONDS = 90


def stop_when_told(daemon: "subprocess.Popen[bytes]") -> None:
    os.read(0, 1)
    daemon.terminate()
    try:
        daemon.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        daemon.kill()


if __name__ == "__main__":
    with subprocess.Popen(sys.argv[2:], stdin=subprocess.DEVNULL) as process:
        threading.Thread(target=stop_when_told, args=[process], daemon=True).start()
    shutil.rmtree(sys.argv[1], ignore_errors=True)
