"""The LSTM and GRU that Keras 3 exports on a machine with a GPU."""

from collections.abc import Sequence

import numpy as np

from tf2rank.hir.builders.contraction import matmul
from tf2rank.hir.builders.elementwise import compare, elementwise, select
from tf2rank.hir.builders.layout import as_computed, in_order
from tf2rank.hir.builders.movement import fixed_length, stack, take
from tf2rank.hir.builders.reshaping import expand_dims, reshape
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Operand, known
from tf2rank.importer.tensorflow import tensor_lists as lists
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.ir.build import call
from tf2rank.ir.nodes import originating_in
from tf2rank.ir.origins import path_of_turn
from tf2rank.limits import MAX_LOOP_ITERATIONS

_GATE_COUNTS = {b"lstm": 4, b"gru": 3}
_OPAQUE = "its weights lie in a layout that only the GPU's library knows. Export the model on a machine without a GPU."


def _gate_places(op: Op, count: int) -> list[int]:
    """Where each of Keras's gates lies among the parameters.

    That differs between makers of GPUs, and only the way in which the graph packs the parameters tells.
    """
    nodes = op.frame.body.nodes
    packed = nodes.get(nodes[op.path.removeprefix(op.frame.prefix)].inputs[3].node)
    if packed is None or packed.op != "ConcatV2" or len(packed.inputs) != 4 * count + 1:
        raise Refusal(_OPAQUE)
    gates = []
    for piece in packed.inputs[:count]:
        for expected in ("Reshape", "Transpose", "Split"):
            if piece.node not in nodes or nodes[piece.node].op != expected:
                raise Refusal(_OPAQUE)
            gate, piece = piece.index, nodes[piece.node].inputs[0]
        gates.append(gate)
    return [gates.index(gate) for gate in range(count)]


def _projected(value: Operand, weights: Operand, bias: Operand, places: Sequence[int]) -> list[Operand]:
    summed = elementwise(lambda product, b: product + b, matmul(value, weights, transpose_right=True), bias)
    units = fixed_length(summed, 1, "splits") // len(places)
    return [take(summed, 1, np.arange(place * units, (place + 1) * units)) for place in places]


def _lstm_step(of_input: Sequence[Operand], of_state: Sequence[Operand], cell: Operand) -> list[Operand]:
    admit, forget, candidate, emit = (
        elementwise(lambda x, h: x + h, *pair) for pair in zip(of_input, of_state, strict=True)
    )
    cell = elementwise(
        lambda i, f, new, old: call("sigmoid", f) * old + call("sigmoid", i) * call("tanh", new),
        *(admit, forget, candidate, cell),
    )
    return [elementwise(lambda o, c: call("sigmoid", o) * call("tanh", c), emit, cell), cell]


def _gru_step(of_input: Sequence[Operand], of_state: Sequence[Operand], hidden: Operand) -> list[Operand]:
    update, reset = (elementwise(lambda x, h: call("sigmoid", x + h), of_input[i], of_state[i]) for i in range(2))
    candidate = elementwise(lambda x, r, h: call("tanh", x + r * h), of_input[2], reset, of_state[2])
    return [elementwise(lambda z, old, new: z * old + (1 - z) * new, update, hidden, candidate)]


@lowers("CudnnRNNV3")
def recurrent_layer(op: Op) -> Outputs:
    """Past a row's length its state stays as it is, and its outputs are zeros."""
    time_axis, count = 0 if op.attrs["time_major"] else 1, _GATE_COUNTS.get(op.attrs["rnn_mode"])
    if count is None or op[1].shape[time_axis] != 1 or op.attrs["num_proj"]:
        raise Refusal(_OPAQUE)
    places, is_lstm = _gate_places(op, count), op.attrs["rnn_mode"] == b"lstm"
    steps = fixed_length(op[0], time_axis, "steps")
    if steps > MAX_LOOP_ITERATIONS:
        raise Refusal(f"it takes {steps} steps, and the limit is {MAX_LOOP_ITERATIONS}. Use shorter sequences.")
    width, units = fixed_length(op[0], 2, "steps"), fixed_length(op[1], 2, "steps")
    ends = count * units * np.cumsum([0, width, units, 1, 1])
    *matrices, input_bias, state_bias = (take(op[3], 0, np.arange(*ends[part : part + 2])) for part in range(4))
    input_weights, state_weights = (reshape(matrix, [count * units, -1]) for matrix in matrices)

    states, outputs = [take(value, time_axis, 0) for value in op.operands[1 : 2 + is_lstm]], []
    for step in range(steps):
        with originating_in(path_of_turn(op.path, step) + "/cell"):
            states = [in_order(as_computed(state)) for state in states]  # so that steps share weights
            of_input = _projected(take(op[0], time_axis, step), input_weights, input_bias, places)
            of_state = _projected(states[0], state_weights, state_bias, places)
            advanced = (_lstm_step if is_lstm else _gru_step)(of_input, of_state, states[-1])
            is_real = expand_dims(compare(">", op[4], known(step, "int32")), 1)
            states = [select(is_real, new, old) for new, old in zip(advanced, states, strict=True)]
            outputs.append(select(is_real, states[0], lists.zeros([], op[0].dtype)))
    return [stack(outputs, time_axis), *(expand_dims(state, time_axis) for state in states)]
