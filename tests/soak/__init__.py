"""Long runs under crashes, faults and load. docs/reliability.md gives the method."""
