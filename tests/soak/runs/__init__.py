"""One module for each run. Its `run(rig)` yields figures."""
