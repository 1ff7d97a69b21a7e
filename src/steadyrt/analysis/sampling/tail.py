from steadyrt.analysis.sampling.run_means import tail_of as tail_of
