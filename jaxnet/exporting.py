"""Writing networks as ONNX, for use without Python or JAX."""

import math
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np

from jaxnet import __version__
from jaxnet.checks import type_name
from jaxnet.network.mlp import MLP, check_network, is_stack
from jaxnet.storage.atomic import PathLike, replacing

# Runtimes from 2022 on read these versions, and every activation can be written in them.
_OPSET, _IR_VERSION = 17, 8
# A protocol buffer's limit, less room for the graph.
_MOST_BYTES = 2**31 - 2**20


class _Graph:
    """Builds an ONNX graph: a call appends a node, and returns the name of the node's output."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        import onnx

        self.onnx, self.dtype = onnx, dtype
        self.element = onnx.helper.np_dtype_to_tensor_dtype(dtype)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, value: Any, name: str = "") -> str:
        name = name or f"constant_{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(np.array(value, self.dtype), name))
        return name

    def __call__(self, operation: str, *inputs: str | float, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        result = f"{operation.lower()}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operation, names, [result], **attributes))
        return result


def _gelu(node: _Graph, z: str) -> str:
    """The tanh approximation, as in `jax.nn`."""
    cubic = node("Add", z, node("Mul", 0.044715, node("Mul", z, node("Mul", z, z))))
    gate = node("Add", 1.0, node("Tanh", node("Mul", math.sqrt(2 / math.pi), cubic)))
    return node("Mul", node("Mul", 0.5, z), gate)


_ACTIVATIONS: dict[str, Callable[[_Graph, str], str]] = {
    "linear": lambda node, z: z,
    "sigmoid": lambda node, z: node("Sigmoid", z),
    "tanh": lambda node, z: node("Tanh", z),
    "relu": lambda node, z: node("Relu", z),
    # LeakyRelu's slope is a float32, and not every runtime has it for float64.
    "leaky_relu": lambda node, z: node("Max", z, node("Mul", 0.01, z)),
    "gelu": _gelu,
    "silu": lambda node, z: node("Mul", z, node("Sigmoid", z)),
    "softmax": lambda node, z: node("Softmax", z, axis=-1),
    "step": lambda node, z: node("Cast", node("GreaterOrEqual", z, 0.0), to=node.element),
}


def export(path: PathLike, net: MLP) -> None:
    """Write an `MLP` as ONNX, or a stack of them as an ensemble that averages their outputs.

    The input `x` is (rows, inputs) and the output `y` is (rows, outputs), for any number of rows.
    It needs the extra `onnx`.
    """
    _check(net)
    if not find_spec("onnx"):
        raise ModuleNotFoundError(
            "export needs the onnx extra: run pip install '.[onnx]' in jaxnet's folder, or "
            "pip install onnx"
        )
    dtype = np.result_type(np.float32, *(array.dtype for array in jax.tree.leaves(net)))
    node, values = _Graph(dtype), "x"
    for index, layer in enumerate(net.layers):
        weights = node.constant(layer.weights, f"weights_{index}")
        bias = node.constant(np.asarray(layer.bias)[..., None, :], f"bias_{index}")
        sums = node("Add", node("MatMul", values, weights), bias)
        values = _ACTIVATIONS[layer.activation.name](node, sums)
    if is_stack(net):
        values = node("ReduceMean", values, axes=[0], keepdims=0)

    helper = node.onnx.helper
    x, y = (
        helper.make_tensor_value_info(name, node.element, ["rows", size])
        for name, size in (("x", net.sizes[0]), ("y", net.sizes[-1]))
    )
    nodes = [*node.nodes, helper.make_node("Identity", [values], ["y"])]
    model = helper.make_model(
        helper.make_graph(nodes, repr(net), [x], [y], node.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="jaxnet",
        producer_version=__version__,
    )
    helper.set_model_props(model, {"threshold": str(net.threshold)})
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())


def _check(net: MLP) -> None:
    if not isinstance(net, MLP):
        raise TypeError(
            "export(path, net) takes a jaxnet.MLP or a stack of them, such as result.net(rows), "
            f"not {type_name(net)}"
        )
    check_network(net, may_be_stack=True)
    for layer in net.layers:
        if not layer.activation.is_built_in:
            raise ValueError(f"ONNX can't hold your own activation {layer.activation.name!r}")
    arrays = jax.tree.leaves(net)
    if (size := sum(array.nbytes for array in arrays)) > _MOST_BYTES:
        raise ValueError(f"an ONNX file holds 2 GiB, and these weights are {size / 2**30:.1f}")
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("some weights are infinite or NaN: leave out the runs that diverged")
