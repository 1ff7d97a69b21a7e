"""Shares a trial's profile out among the sites of a tuning."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from steadyrt.backends.trials import ProfiledCall
from steadyrt.records.tuning import Site


def site_shares(
    sites: Sequence[Site],
    calls: Sequence[ProfiledCall],
    start_ms: float,
    start_shares: Sequence[float | None] = (),
) -> list[float | None]:
    """Return each site's time as a share of `start_ms`. Only its own choice may change that share.

    A product's choice decides whether the kernel after it runs, and that kernel's choice decides
    its time. So the product is charged the kernel's time in the first trial, from `start_shares`.
    And the kernel is charged for all its layers, even if some of them are fused in this trial.
    """
    site_of: dict[str | None, int] = {key: at for at, one in enumerate(sites) for key in one.keys}
    found, unseen = defaultdict[int | None, list[float]](list), set[int | None]()
    kernels = {site_of.get(call.kernel_key) for call in calls}
    for call in calls:
        layer, kernel = site_of.get(call.layer_key), site_of.get(call.kernel_key)
        if call.ms is None:
            unseen |= {layer, kernel}
            continue
        found[kernel].append(share := call.ms / start_ms)
        if kernel is not None and start_shares and (first := start_shares[kernel]):
            share = first / sites[kernel].layers
        found[layer].append(share)

    def total(at: int) -> float:
        return fmean(found[at]) * sites[at].layers if at in kernels else sum(found[at])

    return [total(at) if found[at] and at not in unseen else None for at in range(len(sites))]
