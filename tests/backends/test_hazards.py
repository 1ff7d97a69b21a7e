from steadyrt.backends.hazards import scan_torch


def test_cudnns_attention_can_differ_and_the_memory_efficient_one_cannot():
    names = (f"_scaled_dot_product_{kind}_attention" for kind in ("cudnn", "efficient"))
    (hazard,) = scan_torch([(name, name, False) for name in names], on_gpu=True)
    assert hazard.nodes == ["_scaled_dot_product_cudnn_attention"]
    assert hazard.setting == "--deterministic"
