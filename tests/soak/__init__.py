"""Long runs under crashes, faults and load. docs/internals/reliability.md gives the method."""
