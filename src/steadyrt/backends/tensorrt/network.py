"""The layers and tensors of a parsed network, as lists."""

from typing import Any


def layers_of(network: Any) -> list[Any]:
    return [network.get_layer(index) for index in range(network.num_layers)]


def inputs_of(network: Any) -> list[Any]:
    return [network.get_input(index) for index in range(network.num_inputs)]


def outputs_of(network: Any) -> list[Any]:
    return [network.get_output(index) for index in range(network.num_outputs)]


def results_of(network: Any) -> list[Any]:
    """Every tensor that a layer writes. An optional output that is absent is left out."""
    results = (one.get_output(at) for one in layers_of(network) for at in range(one.num_outputs))
    return [tensor for tensor in results if tensor is not None]
