"""Random graphs of every dense kind of node, and comparison with the evaluator."""

import math
import random

import numpy as np

from tf2rank.evaluator import evaluate_rows
from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.ir.types import tensor_type
from tf2rank.ir.walk import inputs_of
from tf2rank.machine.loader import host
from tf2rank.machine.target import Target
from tf2rank.runtime import CompiledPlan
from tf2rank.runtime.native import make_schedule
from tf2rank.runtime.plan import signature_of

SPECIAL = [math.nan, math.inf, -math.inf, 0.0, -0.0]


def targets():
    """The host, and the narrower vectors that it can also run."""
    found = {"host": host()}
    if host().has_avx512:
        found["avx2"] = Target(host().triple, "haswell", "+avx,+avx2,+fma")
    if host().triple.startswith("x86_64"):
        found["sse2"] = Target(host().triple, "x86-64", "+sse2")
    return found


def given(name, cell="float", side=ir.Side.DOCUMENT, **sizes):
    return ir.Input(name, tensor_type(cell, sizes), side)


def weights(cell="float", seed=0, **sizes):
    return build.constant(np.random.default_rng(seed).normal(size=tuple(sizes.values())), list(sizes), cell)


def normal_inputs(roots, rows, one_query=True):
    generator = np.random.default_rng(rows)
    return {
        name: generator.normal(size=(1 if one_query and node.side == ir.Side.QUERY else rows, *node.type.shape)).astype(
            node.type.dtype
        )
        for name, node in inputs_of(roots).items()
    }


def schedule_of(roots, target=None):
    """The steps of a dense graph, for one query."""
    (stage,) = CompiledPlan(roots).stages
    return make_schedule(signature_of(stage, one_query=True), target or host())[0]


def assert_agrees(roots, inputs, tolerance=1e-5, plan=None):
    """The tolerance is relative to the largest cell, since sums are taken in another order."""
    results = (plan or CompiledPlan(roots))(inputs)
    for got, wanted in zip(results, evaluate_rows(roots, inputs), strict=True):
        assert got.dtype == wanted.dtype
        assert got.shape[1:] == wanted.shape[1:]
        got, wanted = np.broadcast_arrays(got, wanted)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale)


class RandomGraph:
    """Works on small whole numbers, so that every order of summing gives the very same result."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.generator = np.random.default_rng(seed)
        self.sizes = {name: self.random.choice([1, 2, 3, 5, 6, 8, 12, 17, 33]) for name in "abcd"}
        self.has_special = self.random.random() < 0.4
        self.nodes = [self.leaf(position) for position in range(4)]
        makers = [self.unary, self.binary, self.mapped, self.choice, self.reduce, self.contract, self.contract]
        makers += [self.rename, self.concat, self.slice, self.view, self.gather, self.create, self.cast, self.reshape]
        for _ in range(self.random.randint(1, 12)):
            node = self.random.choice(makers)()
            if node.type.block_size <= 20_000:
                self.nodes.append(node)
        self.roots = [self.nodes[-1], *self.random.sample(self.nodes, 2)]

    def inputs(self, rows, one_query):
        return {
            name: self.cells((1 if one_query and node.side == ir.Side.QUERY else rows, *node.type.shape))
            for name, node in inputs_of(self.roots).items()
        }

    def cells(self, shape):
        cells = self.generator.integers(-3, 4, shape).astype(np.float64)
        if self.has_special:
            cells = np.where(self.generator.random(shape) < 0.02, self.generator.choice(SPECIAL, shape), cells)
        return cells

    def some(self, names, least=0):
        return self.random.sample(list(names), self.random.randint(min(least, len(names)), min(3, len(names))))

    def cell(self):
        return self.random.choice(["float", "float", "double"])

    def leaf(self, position):
        side = self.random.choice([ir.Side.QUERY, ir.Side.DOCUMENT, ir.Side.DOCUMENT])
        return given(f"x{position}", self.cell(), side, **{name: self.sizes[name] for name in self.some(self.sizes)})

    def constant(self, names):
        return build.constant(self.cells([self.sizes[name] for name in names]), names, self.cell())

    def any(self):
        roll = self.random.random()
        if roll < 0.15:
            return self.constant(self.some(self.sizes))
        return self.nodes[-1] if roll < 0.55 else self.random.choice(self.nodes)

    def scalar(self):
        node = self.any()
        address = {name: ir.Number(self.random.randrange(size)) for name, size in node.type.indexed.items()}
        return ir.Slice(node, address) if address else node

    def bounded(self, node):
        return build.call("min", build.call("max", node, -9), 9)

    def unary(self):
        if self.random.random() < 0.2:
            return ir.Member(self.any(), [-1, 0, 2])
        return ir.Call(self.random.choice(["neg", "!", "relu", "fabs", "floor", "isNan"]), self.any())

    def binary(self):
        function = self.random.choice(["+", "-", "*", "max", "min", "<", ">=", "==", "!=", "&&", "||", "%", "~="])
        return self.bounded(ir.Call(function, self.any(), self.any()))

    def mapped(self):
        return self.bounded(build.cellwise(lambda a, b: ir.If(a < b, a * 2, b - a), self.any(), self.any()))

    def choice(self):
        node = self.any()
        return ir.If(self.scalar(), node + 1, -node)

    def reduce(self):
        node = self.any()
        aggregator = self.random.choice(["sum", "max", "min", "count", "median", "prod", "avg"])
        if aggregator == "prod":
            node = node > -3
        return self.bounded(ir.Call("floor", ir.Reduce(node, aggregator, self.some(node.type.names))))

    def contract(self):
        left = self.any()
        right = self.any() if self.random.random() < 0.5 else self.constant(self.some(self.sizes, least=2))
        shared = [name for name in left.type.names if name in right.type.names]
        product = build.contract(left, right, self.some(shared or left.type.names, least=1))
        return self.bounded(ir.Call("relu", product + 1) if self.random.random() < 0.5 else product)

    def fitted(self, node):
        """With its dimensions cut or padded to their usual sizes."""
        sizes = {name: self.sizes[name] for name, size in node.type.indexed.items() if size != self.sizes[name]}
        return build.view(node, sizes, lambda indexes: indexes) if sizes else node

    def rename(self):
        return self.fitted(build.rename(self.any(), dict(zip("abcd", self.random.sample("abcd", 4), strict=True))))

    def concat(self):
        dimension = self.random.choice("abcd")
        node = build.balanced([self.any() for _ in range(3)], lambda left, right: ir.Concat(left, right, dimension))
        shift = self.random.randrange(node.type.indexed[dimension])
        size = {dimension: self.sizes[dimension]}
        return build.view(node, size, lambda at: {dimension: (at[dimension] + shift) % node.type.indexed[dimension]})

    def slice(self):
        node = self.any()
        address = {name: self.scalar() * 0.75 for name in self.some(node.type.names, least=1)}
        return ir.Slice(node, address) if address else node

    def view(self):
        node = self.any()
        sizes = {name: self.sizes[name] for name in self.some(node.type.names, least=1)}

        def position(at):
            first, second = self.random.choices(list(at.values()), k=2)
            return self.random.choice([first, first + 1, 4 - first, first / 2, first + second, first % 3, first * 2])

        return build.view(node, sizes, lambda at: {name: position(at) for name in sizes}) if sizes else node

    def gather(self):
        table, ids = self.any(), self.any()
        if not table.type.names or not ids.type.names:
            return table
        indexes = {name: ir.Index(name, size) for name, size in (table.type.indexed | ids.type.indexed).items()}
        position = ir.Slice(ids, {name: indexes[name] for name in ids.type.names})
        row = ir.Slice(table, {self.random.choice(table.type.names): position})
        if self.random.random() < 0.3 or not row.type.names:
            body = self.bounded(ir.Reduce(row * position, "sum"))
        else:
            body = ir.Slice(row, {name: indexes[name] for name in row.type.names})
        return ir.Generate(tensor_type(self.cell(), {name: index.size for name, index in indexes.items()}), body)

    def create(self):
        name = self.random.choice("abcd")
        cells = self.random.choices([self.scalar() for _ in range(3)], k=self.sizes[name])
        return ir.Create(tensor_type(self.cell(), {name: len(cells)}), cells)

    def cast(self):
        return build.cast(self.any(), self.random.choice(["float", "double", "bfloat16"]))

    def reshape(self):
        node = self.any()
        old = self.some(node.type.names, least=1)
        new = {name: self.sizes[name] for name in self.random.sample(old, len(old))}
        return build.reshape(node, old, new) if old else node
