"""Benchmarks, each beside its yardstick on the same work. A module's `rows()` runs one."""
