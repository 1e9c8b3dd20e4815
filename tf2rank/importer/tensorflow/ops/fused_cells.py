"""Recurrent cells that TensorFlow has as single ops."""

from collections.abc import Sequence

import numpy as np

from tf2rank.hir.builders.contraction import matmul
from tf2rank.hir.builders.elementwise import elementwise
from tf2rank.hir.builders.layout import as_computed, in_order
from tf2rank.hir.builders.movement import concat, fixed_length, stack, take
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Operand
from tf2rank.importer.tensorflow import tensor_lists as lists
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.ir.build import call
from tf2rank.ir.nodes import originating_in
from tf2rank.ir.origins import path_of_turn
from tf2rank.limits import MAX_LOOP_ITERATIONS


def _gates(x: Operand, state: Operand, weights: Operand, bias: Operand, count: int) -> list[Operand]:
    summed = elementwise(lambda product, b: product + b, matmul(concat([x, state], 1), weights), bias)
    width = fixed_length(summed, 1, "splits") // count
    return [take(summed, 1, np.arange(gate * width, (gate + 1) * width)) for gate in range(count)]


def _applied(function: str, value: Operand) -> Operand:
    return elementwise(lambda x: call(function, x), value)


def _lstm_step(op: Op, x: Operand, cell: Operand, hidden: Operand, parameters: Sequence[Operand]) -> list[Operand]:
    """The op's outputs: i, cs, f, o, ci, co and h."""
    weights, input_peephole, forget_peephole, output_peephole, bias = parameters
    is_v2 = op.type.endswith("V2")
    forget_bias, clip = 0.0 if is_v2 else op.attrs["forget_bias"], op.attrs["cell_clip"]

    def gate(summed: Operand, seen: Operand, peephole: Operand) -> Operand:
        if op.attrs["use_peephole"]:
            summed = elementwise(lambda s, c, w: s + c * w, summed, seen, peephole)
        return _applied("sigmoid", summed)

    admit, second, third, emit = _gates(x, hidden, weights, bias, 4)
    forget, candidate = (second, third) if is_v2 else (third, second)
    admit, candidate = gate(admit, cell, input_peephole), _applied("tanh", candidate)
    forget = gate(elementwise(lambda f: f + forget_bias, forget), cell, forget_peephole)
    cell = elementwise(lambda new, i, old, f: new * i + old * f, candidate, admit, cell, forget)
    if clip > 0:
        cell = elementwise(lambda c: call("max", call("min", c, clip), -clip), cell)
    emit, squashed = gate(emit, cell, output_peephole), _applied("tanh", cell)
    return [admit, cell, forget, emit, candidate, squashed, elementwise(lambda c, o: c * o, squashed, emit)]


@lowers("LSTMBlockCell")
def lstm_cell(op: Op) -> Outputs:
    return _lstm_step(op, op[0], op[1], op[2], op.operands[3:])


@lowers("BlockLSTM", "BlockLSTMV2")
def lstm(op: Op) -> Outputs:
    """Steps from `seq_len_max` on give zeros. TensorFlow sets only `cs` and `h` there."""
    steps, taken = fixed_length(op[1], 0, "steps"), op.integer(0)
    if not 0 <= taken <= steps <= MAX_LOOP_ITERATIONS:
        raise Refusal(f"it cannot take {taken} of {steps} steps. Check the shapes given with --shape.")
    cell, hidden, results = op[2], op[3], []
    for step in range(taken):
        with originating_in(path_of_turn(op.path, step) + "/cell"):
            cell, hidden = in_order(as_computed(cell)), in_order(as_computed(hidden))  # so that steps share weights
            results.append(_lstm_step(op, take(op[1], 0, step), cell, hidden, op.operands[4:]))
        cell, hidden = results[-1][1], results[-1][6]
    results += [[lists.zeros(op[2].shape, op[2].dtype)] * 7] * (steps - taken)
    return [stack(outputs, 0) for outputs in zip(*results, strict=True)]


@lowers("GRUBlockCell")
def gru_cell(op: Op) -> Outputs:
    x, hidden, gate_weights, candidate_weights, gate_bias, candidate_bias = op.operands
    reset, update = (_applied("sigmoid", gate) for gate in _gates(x, hidden, gate_weights, gate_bias, 2))
    kept = elementwise(lambda h, r: h * r, hidden, reset)
    candidate = _applied("tanh", _gates(x, kept, candidate_weights, candidate_bias, 1)[0])
    return [reset, update, candidate, elementwise(lambda u, h, c: u * (h - c) + c, update, hidden, candidate)]
