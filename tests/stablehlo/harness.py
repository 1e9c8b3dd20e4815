"""Holds the StableHLO importer against JAX. Cases are declared as in tests/importer, but their functions are JAX's.

Each is exported with a symbolic batch, saved as one XlaCallModule node, converted, and compared with `jax.jit`.
"""

import importlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import jax
import numpy as np
import tensorflow as tf
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import func, stablehlo
from tensorflow.compiler.tf2xla.python import xla

from tests.importer import inputs
from tests.importer.harness import Case, Trial

_SYMBOLS = ("batch", "items", "inner")


def ints(*shape, dtype="int32", **options):
    """JAX computes with 32 bits, unless an input has 64."""
    return inputs.integers(*shape, dtype=dtype, **options)


def all_cases():
    files = sorted(Path(__file__).with_name("cases").glob("*.py"))
    modules = [importlib.import_module(f"tests.stablehlo.cases.{file.stem}") for file in files]
    return [value for module in modules for value in vars(module).values() if isinstance(value, Case)]


class JaxTrial(Trial):
    """`rewrite` may change the module's bytes before they are saved."""

    def __init__(self, case, platforms=("cpu",), rewrite=lambda module: module):
        self._is_wide = any(given.dtype.endswith("64") for given in case.inputs.values())
        self._function = jax.jit(lambda named: _named(case.function(**named)))
        scope = jax.export.SymbolicScope()
        specs = {name: jax.ShapeDtypeStruct(_shape(given, scope), given.dtype) for name, given in case.inputs.items()}
        checks = [jax.export.DisabledSafetyCheck.custom_call(target) for target in ("ApproxTopK", "my_kernel")]
        with jax.enable_x64(self._is_wide):
            exported = jax.export.export(self._function, platforms=platforms, disabled_checks=checks)(specs)
        self.module = rewrite(exported.mlir_module_serialized)

        def call(**tensors):
            results = xla.call_module(
                [tensors[sorted(tensors)[index]] for index in exported.module_kept_var_idx],
                version=exported.calling_convention_version,
                module=self.module,
                Tout=[tf.as_dtype(each.dtype) for each in exported.out_avals],
                Sout=[[n if isinstance(n, int) else None for n in each.shape] for each in exported.out_avals],
                platforms=[platform.upper() for platform in platforms],
            )
            return exported.out_tree.unflatten(results)

        super().__init__(replace(case, function=call))

    def expected(self, inputs):
        with jax.enable_x64(self._is_wide):
            results = self._function({name: given.values for name, given in inputs.items()})
        return {name: np.asarray(result) for name, result in results.items()}


trial_of = cache(JaxTrial)


def _shape(given, scope):
    symbols = iter(_SYMBOLS)
    sizes = [next(symbols) if size is None else str(size) for size in given.shape]
    return jax.export.symbolic_shape(",".join(sizes), scope=scope)


def _named(outputs):
    if isinstance(outputs, Mapping):
        return dict(outputs)
    return {f"y{number}": output for number, output in enumerate(jax.tree.leaves(outputs))}


def in_version(version, with_locations=True):
    """A `rewrite` to what this older StableHLO wrote."""

    def rewrite(module):
        with mlir.make_ir_context() as context:
            parsed = stablehlo.deserialize_portable_artifact(context, module)
            if not with_locations:
                passmanager.PassManager.parse("builtin.module(strip-debuginfo)").run(parsed.operation)
            return stablehlo.serialize_portable_artifact(parsed, version)

    return rewrite


_spelled = Primitive("spelled")
_spelled.def_abstract_eval(lambda *_, text, like: like)


def spelled(text, *operands, like):
    """For ops that JAX never writes. The text computes %y, of the type of `like`, from the operands %x0, %x1..."""
    return _spelled.bind(*operands, text=text, like=jax.core.ShapedArray(like.shape, like.dtype))


def _lower_spelled(context, *operands, text, like):
    result = mlir.aval_to_ir_type(context.module_context, like)
    arguments = ", ".join(f"%x{number}: {operand.type}" for number, operand in enumerate(operands))
    module = ir.Module.parse(f"func.func @main({arguments}) -> {result} {{ {text}\n return %y : {result} }}")
    name = mlir.merge_mlir_modules(
        context.module_context.module, "spelled", module, context.module_context.symbol_table
    )
    return func.CallOp([result], ir.FlatSymbolRefAttr.get(name), operands).results


mlir.register_lowering(_spelled, _lower_spelled)
