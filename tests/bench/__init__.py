"""The benchmark. docs/internals/performance.md gives its method."""
