"""The operators of a PyTorch model that PyTorch's documents call non-deterministic."""

from collections.abc import Iterable

from msgspec import structs

from steadyrt.backends.onnx_hazards import REPEATED, Note, hazards_among, random_note
from steadyrt.records.determinism import Hazard

_LIST = "the list in torch.use_deterministic_algorithms"
_FIXED, _REFUSED = "--deterministic", "replace it, since --deterministic refuses it"
_TRAINING = "the model is in training mode, so call its eval() before you export it"
_ANYWHERE = {
    "random": random_note("torch.Tag.nondeterministic_seeded"),
    **dict.fromkeys(("index_put", "index_copy"), Note(REPEATED, _LIST, _FIXED)),
    **dict.fromkeys(
        ("put", "max_unpool2d", "max_unpool3d"),
        Note(REPEATED, _LIST, advice=_REFUSED),
    ),
}
_ON_A_GPU = {
    **dict.fromkeys(
        ("index_add", "scatter", "scatter_add", "scatter_reduce"),
        Note(REPEATED, _LIST, _FIXED),
    ),
    **dict.fromkeys(
        ("convolution", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3))),
        Note("cuDNN may choose an algorithm that is not deterministic", _LIST, _FIXED),
    ),
    "cumsum": Note("on floating-point values", _LIST, _FIXED),
    "histc": Note("adds atomically", _LIST, advice=_REFUSED),
    "bincount": Note("with weights", _LIST, advice=_REFUSED),
    "median": Note("in the index that it returns", _LIST, advice=_REFUSED),
}


def scan(operators: Iterable[tuple[str, str, bool]], on_gpu: bool) -> list[Hazard]:
    plain = ((node, operator.strip("_"), is_random) for node, operator, is_random in operators)
    found = hazards_among(plain, _ANYWHERE | (_ON_A_GPU if on_gpu else {}))
    return [
        structs.replace(hazard, advice=_TRAINING) if "dropout" in hazard.operator else hazard
        for hazard in found
    ]
