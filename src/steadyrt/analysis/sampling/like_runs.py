from steadyrt.analysis.sampling.conditions import workload as workload
