"""The annotation and submission files of the benchmarks."""
