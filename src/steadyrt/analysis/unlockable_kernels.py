"""The kernels that no lock can hold, and which a verified rebuild may therefore change."""

import re
from collections.abc import Iterator, Sequence

from steadyrt.analysis.diff.layer_changes import different_launches
from steadyrt.records.build import Build
from steadyrt.records.diff import Change
from steadyrt.records.finding import Finding, first_names
from steadyrt.records.layers import Layer
from steadyrt.records.lock import Entry
from steadyrt.records.locking import Rebuild

_FUSED_GEMM = re.compile(r"_gemm_\w+_fused\d+_kernel ")


def _is_unlockable(launch: str, entry: Entry) -> bool:
    """Return whether no cache can hold this kernel of a Myelin region.

    TensorRT 8.5 sometimes looks up a product with a fused operation under another key than in the
    build before. It then times that product again.
    """
    return entry.target.library_version.startswith("8.5.") and bool(_FUSED_GEMM.search(launch))


def only_unlockable_differ(changed: list[Change], build: Build, entry: Entry) -> bool:
    def lockable(launches: Sequence[str]) -> list[str]:
        return [launch for launch in launches if not _is_unlockable(launch, entry)]

    locked = {layer.name: layer.launches for layer in _regions_not_held(entry)}
    pairs = ((locked.get(one.layer), build.region_kernels.get(one.layer)) for one in changed)
    return bool(changed) and all(
        a and b and len(a) == len(b) and lockable(a) == lockable(b) for a, b in pairs
    )


def _regions_not_held(entry: Entry) -> list[Layer]:
    layers = entry.tactics.layers if entry.tactics else []
    return [one for one in layers if any(_is_unlockable(k, entry) for k in one.launches)]


def choice_not_held(record: Rebuild, entry: Entry) -> Iterator[Finding]:
    if not (regions := _regions_not_held(entry)):
        return
    count = sum(_is_unlockable(launch, entry) for one in regions for launch in one.launches)
    message = f"{count} kernels inside {first_names([one.name for one in regions])} cannot be "
    message += "locked. They are matrix products with a fused operation, which TensorRT 8.5 "
    message += "sometimes does not find in its timing cache. "
    if record.verified and record.changed:
        rebuilt = record.build.region_kernels
        read = (one for one in regions if rebuilt.get(one.name))
        others = sum(len(different_launches(one.launches, rebuilt[one.name])) for one in read)
        message += f"This rebuild chose others for {others} of them, "
        message += "so its speed may differ from the locked build's."
    else:
        message += "A rebuild may choose others. It still has to give the same output bits."
    yield Finding("choice-not-held", "warning", message, "To keep them too, save the engine.")
