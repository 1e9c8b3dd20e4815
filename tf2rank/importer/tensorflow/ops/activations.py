"""Functions of one number."""

import math
from collections.abc import Callable
from functools import partial

from tf2rank.hir.builders import formulas, special_functions
from tf2rank.hir.builders.elementwise import elementwise
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Operand, Value
from tf2rank.importer.tensorflow.registry import Op, lowers
from tf2rank.ir.build import call, cellwise, where
from tf2rank.ir.nodes import Node

_TRIGONOMETRIC = ("Acos", "Asin", "Atan", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh")


@lowers(*_TRIGONOMETRIC, "Elu", "Erf", "Exp", "Log", "Relu", "Sigmoid", "Sqrt")
def built_in(op: Op) -> Value:
    return elementwise(lambda x: call(op.type.lower(), x), op[0])


# Steps on whole tensors, which Vespa vectorises.
_IN_STEPS: dict[str, Callable[[Node], Node]] = {
    "Rsqrt": lambda x: 1 / call("sqrt", x),
    "Reciprocal": lambda x: 1 / x,
    "Inv": lambda x: 1 / x,
    "Softsign": lambda x: x / (call("fabs", x) + 1),
    "Lgamma": special_functions.lgamma,
    "Digamma": special_functions.digamma,
    "Erfinv": special_functions.erf_inverse,
    "Ndtri": special_functions.normal_quantile,
    "Addons>Lisht": lambda x: x * call("tanh", x),
    "Addons>Mish": lambda x: x * call("tanh", cellwise(formulas.softplus, x)),
}


@lowers(*_IN_STEPS)
def in_steps(op: Op) -> Value:
    return elementwise(_IN_STEPS[op.type], op[0])


_LAMBDAS: dict[str, Callable[[Node], Node]] = {
    "Log1p": formulas.log1p,
    "Expm1": formulas.expm1,
    "Softplus": formulas.softplus,
    "Selu": formulas.selu,
    "Relu6": formulas.relu6,
    "Asinh": formulas.asinh,
    "Acosh": formulas.acosh,
    "Atanh": formulas.atanh,
    "Addons>Tanhshrink": formulas.tanh_shrink,
}


def _in_lambda(function: Callable[[Node], Node], value: Operand) -> Operand:
    return elementwise(partial(cellwise, function), value)


@lowers(*_LAMBDAS)
def in_one_lambda(op: Op) -> Value:
    return _in_lambda(_LAMBDAS[op.type], op[0])


@lowers("Erfc")
def erfc(op: Op) -> Value:
    return _in_lambda(partial(formulas.erfc, is_double=op[0].dtype == "float64"), op[0])


@lowers("LeakyRelu")
def leaky_relu(op: Op) -> Value:
    return _in_lambda(lambda x: where(x > 0, x, x * op.attrs["alpha"]), op[0])


@lowers("Addons>Gelu")
def gelu(op: Op) -> Value:
    if op.attrs.get("approximate", True):
        slope = 2 * math.sqrt(2 / math.pi)
        return elementwise(lambda x: x * call("sigmoid", x * (x * x * (0.044715 * slope) + slope)), op[0])
    return elementwise(lambda x: x * 0.5 * (call("erf", x * math.sqrt(0.5)) + 1), op[0])


@lowers("Addons>Hardshrink", "Addons>Softshrink")
def shrink(op: Op) -> Value:
    lower, upper = op.attrs.get("lower", -0.5), op.attrs.get("upper", 0.5)
    if lower > upper:
        raise Refusal(f"its lower bound {lower:g} is above its upper bound {upper:g}. Correct the model.")
    if op.type == "Addons>Hardshrink":
        return _in_lambda(lambda x: where(call("||", x < lower, x > upper), x, 0), op[0])
    return _in_lambda(lambda x: where(x < lower, x - lower, where(x > upper, x - upper, 0)), op[0])
