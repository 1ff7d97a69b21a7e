"""Several sides, as ratios and verdicts."""
