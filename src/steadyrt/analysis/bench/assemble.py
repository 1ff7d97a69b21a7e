from steadyrt.analysis.bench.estimates import assemble as assemble
