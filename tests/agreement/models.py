"""Small models made for one test each, and ways to damage a conversion."""

import json
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf
from click.testing import CliRunner

from tf2rank.agreement import subject
from tf2rank.agreement.layout import Layout
from tf2rank.agreement.sampling import Sampler
from tf2rank.cli import main
from tf2rank.importer.tensorflow.registry import LOWERINGS
from tf2rank.options import Options

v1 = tf.compat.v1


def save_function(folder, function, held=(), **specs):
    """A TensorFlow 2 model. An input is given as a spec, or as the shape of a float tensor."""
    module = tf.Module()
    module.held = list(held)
    specs = {name: spec if isinstance(spec, tf.TypeSpec) else tf.TensorSpec(spec) for name, spec in specs.items()}
    signature = tf.function(function, autograph=False).get_concrete_function(**specs)
    tf.saved_model.save(module, str(folder), signatures=signature)
    return folder


def save_graph(folder, build):
    """A TensorFlow 1 model, from a function that builds a graph and gives its inputs and outputs."""
    with tf.Graph().as_default(), v1.Session() as session:
        inputs, outputs = build()
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder), inputs, outputs)
    return folder


def weights(*shape):
    return (np.random.default_rng(sum(shape)).normal(size=shape) / shape[0] ** 0.5).astype(np.float32)


def lowered_as(op_type, other):
    """Within it, one op gets the lowering of another."""
    return mock.patch.dict(LOWERINGS, {op_type: lambda op: op.run(other, *op.inputs)})


def change_one_weight(package, shape, amount):
    """In a package with JSON constants, move one cell of the matrix with these sizes."""
    for path in sorted(package.rglob("*.json")):
        content = json.loads(path.read_text())
        if "values" in content and np.size(content["values"]) == np.prod(shape):
            values = np.array(content["values"])
            values.flat[values.size // 3] += amount
            path.write_text(json.dumps({**content, "values": values.tolist()}))
            return path.stem
    raise AssertionError(f"{package} has no constant of shape {shape}")


def sampler_of(saved, seed=0, **options):
    with tempfile.TemporaryDirectory() as scratch:
        converted = subject.converted(saved, Options.of(**options), Path(scratch))
    return Sampler(converted, Layout(converted.package.interface, converted.endpoints.sources), seed)


def drawn(saved, count=256, seed=0, **options):
    """Each feature's value in each drawn row."""
    chunks = list(sampler_of(saved, seed, **options).chunks(count))
    return {name: [_array(row) for chunk in chunks for row in chunk.values[name]] for name in chunks[0].values}


def _array(row):
    return row if row is None else np.asarray(row, object if isinstance(row, bytes) else None)


def run(*arguments):
    return CliRunner().invoke(main, ["verify", *map(str, arguments)], catch_exceptions=False)
