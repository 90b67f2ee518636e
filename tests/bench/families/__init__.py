"""
Each module here is a family of measurements, and is found by its name. Its docstring is its title,
and its `measure(rig)` returns a Result.
"""
