"""each fuzzer, for 10 minutes at full scale"""

import subprocess
from collections.abc import Iterator

from harness import ROOT
from soak.figures import Figure
from soak.rig import Rig

SECONDS = 600


def run(rig: Rig) -> Iterator[Figure]:
    seconds = rig.scaled(SECONDS)
    command = ["make", "--no-print-directory", "fuzz", f"FUZZ_SECONDS={seconds}"]
    done = subprocess.run(command, cwd=ROOT, check=False)
    yield Figure("time for each fuzzer", seconds, "s")
    yield Figure("exit code of `make fuzz`", abs(done.returncode), at_most=0)
