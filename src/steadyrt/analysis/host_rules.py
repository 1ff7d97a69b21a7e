from steadyrt.analysis.machine_rules import cpu_contended as cpu_contended
