from steadyrt.analysis.sampling.run_means import dates_s as dates_s
from steadyrt.analysis.sampling.run_means import query_noise as query_noise
from steadyrt.analysis.sampling.run_means import runs_of as runs_of
from steadyrt.analysis.sampling.run_means import top_means as top_means
