"""Stand-in models, conformance kits and baselines that tests and benchmarks share."""
