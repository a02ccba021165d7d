"""The benchmarks and their helpers. They run from the repository's root, and are not installed."""
