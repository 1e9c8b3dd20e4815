"""Softmax and its cross entropies."""

from tf2rank.hir.builders import gathering
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import elementwise, multiply, subtract
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.values import Operand
from tf2rank.importer.tensorflow.ops.gathers import gathered
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.ir.build import call


class _Exponentials:
    """Of the logits less their maximum, so that none overflows."""

    def __init__(self, logits: Operand) -> None:
        self.shifted = subtract(logits, reduce(logits, "max", [-1], keep_dims=True))
        self.powers = elementwise(lambda x: call("exp", x), self.shifted)
        self.total = reduce(self.powers, "sum", [-1], keep_dims=True)

    def probabilities(self) -> Operand:
        return elementwise(lambda x, total: x / total, self.powers, self.total)

    def log_total(self) -> Operand:
        return elementwise(lambda x: call("log", x), self.total)

    def surprisals(self) -> Operand:
        return subtract(self.log_total(), self.shifted)


@lowers("Softmax")
def softmax(op: Op) -> Operand:
    return _Exponentials(op[0]).probabilities()


@lowers("LogSoftmax")
def log_softmax(op: Op) -> Operand:
    exponentials = _Exponentials(op[0])
    return subtract(exponentials.shifted, exponentials.log_total())


@lowers("SoftmaxCrossEntropyWithLogits")
def cross_entropy(op: Op) -> Outputs:
    """The loss, and its gradient."""
    exponentials, labels = _Exponentials(op[0]), op[1]
    loss = reduce(multiply(labels, exponentials.surprisals()), "sum", [-1])
    return [loss, subtract(exponentials.probabilities(), labels)]


@lowers("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(op: Op) -> Outputs:
    exponentials, labels = _Exponentials(op[0]), as_computed(cast(op[1], "int64"))
    loss = gathered(op, exponentials.surprisals(), labels, axis=1, batch_dims=1)
    hot = gathering.one_hot(labels, op[0].shape[1], op[0].dtype)
    return [loss, subtract(exponentials.probabilities(), hot)]
