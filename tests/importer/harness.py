"""Holds the importer against TensorFlow. A case is a function of named inputs in a module of `cases/`:

    @case(x=floats(None, 3), ids=[[0], [2], [1], [1], [0]])
    def gathers(x, ids):
        return {"picked": tf.gather(x, ids, batch_dims=1)}  # or a list, or one tensor

The function builds a graph, and may make variables and tables. `test_cases.py` finds it, saves it, converts it, and
compares every cell with TensorFlow's on each engine.
"""

import importlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.ops import control_flow_util

import tf2rank
from tests.importer.inputs import Given, as_sparse, flat_values, rows
from tf2rank.encoding.encoder import Encoder
from tf2rank.importer.tensorflow import pipeline, registry, validation
from tf2rank.vespa.package.reader import read_package

v1 = tf.compat.v1

# (relative, absolute). Half-precision models are computed in float32, which TensorFlow's own rounding is far from.
TOLERANCES = {"float64": (1e-11, 1e-13), "float32": (1e-5, 1e-6), "float16": (4e-3, 2e-3), "bfloat16": (3e-2, 2e-2)}


@dataclass(frozen=True, eq=False)
class Case:
    function: Callable
    inputs: Mapping[str, Given]

    convert: Mapping = field(default_factory=dict)  # keywords of tf2rank.convert
    style: str = "graph"  # "function" wraps it in a tf.function; "v1" builds conds and loops of Switch and Merge
    refused: str | None = None  # a pattern that the conversion's error must match
    raises: Sequence[Mapping] = ()  # other values for some inputs, on which TensorFlow raises, and so must we
    declines: Sequence[Mapping] = ()  # the same, where TensorFlow gives an answer that Vespa cannot
    optimised: bool = False  # whether TensorFlow runs its graph optimiser, as it does for users
    rtol: float | None = None
    atol: float | None = None
    single_row: bool = True  # whether the first row is also a valid batch
    not_in_vespa: str | None = None  # why Vespa's Java code cannot judge it

    @property
    def name(self):
        return f"{self.function.__module__.rpartition('.')[2]}.{self.function.__name__}"


def case(**arguments):
    """Declare a case. The keywords are its inputs (see inputs.py) and any fields of `Case`."""
    options = {name: arguments.pop(name) for name in list(arguments) if name in Case.__dataclass_fields__}
    inputs = {name: value if isinstance(value, Given) else rows(value) for name, value in arguments.items()}
    return lambda function: Case(function, inputs, **options)


def stand_in(op_type, inputs, result, **attributes):
    """A node that the installed TensorFlow cannot run. TensorFlow computes `result`; the saved graph has the op."""
    marker = tf.identity(result, name="stand_in")
    values = {name: _attribute(value) for name, value in attributes.items()}
    names = [tf.convert_to_tensor(tensor).name for tensor in inputs]
    v1.add_to_collection(("stand-ins",), v1.NodeDef(name=marker.op.name, op=op_type, input=names, attr=values))
    return marker


def _attribute(value):
    if isinstance(value, tf.DType):
        return v1.AttrValue(type=value.as_datatype_enum)
    if isinstance(value, v1.AttrValue):
        return value
    return v1.AttrValue(**{{bool: "b", int: "i", float: "f", bytes: "s"}[type(value)]: value})


def all_cases():
    files = sorted(Path(__file__).with_name("cases").glob("*.py"))
    modules = [importlib.import_module(f"tests.importer.cases.{file.stem}") for file in files]
    return [value for module in modules for value in vars(module).values() if isinstance(value, Case)]


class Trial:
    """A case, saved. TensorFlow's answers and the conversion are made when first needed."""

    def __init__(self, case):
        self.case = case
        self._folder = tempfile.TemporaryDirectory()
        self.saved = Path(self._folder.name, "saved")
        self.lowerings_run = set()
        version_2 = mock.patch.object(control_flow_util, "ENABLE_CONTROL_FLOW_V2", case.style != "v1")
        with tf.Graph().as_default(), version_2:
            self._placeholders = {name: _placeholder(name, given) for name, given in case.inputs.items()}
            function = tf.function(case.function, autograph=False) if case.style == "function" else case.function
            self._outputs = _named(function(**self._placeholders))
            self._session = v1.Session(config=None if case.optimised else _plain_config())
            self._save()

    def _save(self):
        inputs, outputs = (
            {name: v1.saved_model.build_tensor_info(tensor) for name, tensor in tensors.items()}
            for tensors in (self._placeholders, self._outputs)
        )
        signatures = {"serving_default": v1.saved_model.build_signature_def(inputs, outputs)}
        tables = v1.tables_initializer() if v1.get_collection(v1.GraphKeys.TABLE_INITIALIZERS) else None
        for initialiser in (v1.global_variables() and v1.global_variables_initializer(), tables):
            if initialiser:
                self._session.run(initialiser)
        assets = v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS)
        builder = v1.saved_model.Builder(str(self.saved))
        builder.add_meta_graph_and_variables(
            self._session, ["serve"], signatures, assets, main_op=tables, strip_default_attrs=True
        )
        file = Path(builder.save().decode())
        model = saved_model_pb2.SavedModel.FromString(file.read_bytes())
        graph = model.meta_graphs[0].graph_def
        stand_ins = {node.name: node for node in v1.get_collection(("stand-ins",))}
        for node in graph.node:
            node.CopyFrom(stand_ins.get(node.name, node))
        file.write_bytes(model.SerializeToString())
        self.op_types = {node.op for node in graph.node}
        self.op_types |= {node.op for function in graph.library.function for node in function.node_def}

    def expected(self, inputs):
        feed = {self._placeholders[name]: _for_tensorflow(given) for name, given in inputs.items()}
        return self._session.run(self._outputs, feed)

    @cached_property
    def package(self):
        """The folder of the converted model."""
        with _recording(self.lowerings_run), noting_malformed(malformed := []):
            model = tf2rank.convert(self.saved, **self.case.convert)
        assert not malformed, "a sound node is taken for a damaged one"
        model.save(self.saved.with_name("package"))
        return self.saved.with_name("package")

    def batches(self):
        yield self.case.inputs
        if self.case.single_row:
            yield {name: given.first_row() for name, given in self.case.inputs.items()}

    def changed(self, values):
        """The case's inputs with other values for some."""
        return self.case.inputs | {name: self.case.inputs[name].with_values(value) for name, value in values.items()}

    def check(self, engine):
        model = tf2rank.load(self.package, engine=engine)
        for inputs in self.batches():
            self.compare(model(for_model(inputs)), self.expected(inputs))

    def check_in_vespa(self, vespa):
        package = read_package(self.package, None)
        encoder = Encoder(package.interface, package.program.precomputed)
        batch = encoder.read(for_model(self.case.inputs))
        fields = encoder.fields(batch, [field.name for field in package.interface.fields])
        results = vespa(package, fields, batch.row_count, self.package)
        self.compare(encoder.outputs(batch, results), self.expected(self.case.inputs))

    def compare(self, actual, expected):
        assert set(actual) == set(self.case.convert.get("outputs", expected))
        faults = [f"{name}: {fault}" for name in actual if (fault := self._fault(actual[name], expected[name]))]
        assert not faults, "\n".join(faults)

    def _fault(self, ours, theirs):
        theirs = np.asarray(theirs, object if isinstance(theirs, bytes) else None)
        dtype = "float32" if theirs.dtype.name == "bfloat16" else theirs.dtype  # NumPy has no bfloat16
        if (ours.shape, ours.dtype) != (theirs.shape, dtype):
            return f"{ours.dtype}{list(ours.shape)}, and TensorFlow gives {theirs.dtype}{list(theirs.shape)}"
        agrees = ours == theirs
        if theirs.dtype.name in TOLERANCES:
            rtol, atol = TOLERANCES[theirs.dtype.name]
            rtol = rtol if self.case.rtol is None else self.case.rtol
            atol = atol if self.case.atol is None else self.case.atol
            agrees = np.isclose(ours.astype(float), theirs.astype(float), rtol, atol, equal_nan=True)
        places = [tuple(place) for place in np.argwhere(np.logical_not(agrees))[:6].tolist()]
        return "; ".join(f"{ours[place]!s} at {list(place)}, not {theirs[place]!s}" for place in places)


trial_of = cache(Trial)


def for_model(inputs):
    return {name: as_sparse(given) if given.composite == "sparse" else given.values for name, given in inputs.items()}


def _for_tensorflow(given):
    if given.composite == "ragged":
        return v1.ragged.RaggedTensorValue(flat_values(given), np.cumsum([0, *map(len, given.values)]))
    return v1.SparseTensorValue(*as_sparse(given)) if given.composite else given.values


def _placeholder(name, given):
    if given.composite == "ragged":
        return v1.ragged.placeholder(given.dtype, 1, [], name)
    return (v1.sparse_placeholder if given.composite else v1.placeholder)(given.dtype, given.shape, name)


def _named(outputs):
    if not isinstance(outputs, Mapping):
        outputs = {f"y{number}": output for number, output in enumerate(tf.nest.flatten(outputs))}
    return {name: tf.convert_to_tensor(output) for name, output in outputs.items()}


def _plain_config():
    """Without its optimiser TensorFlow starts sooner, and runs the very ops of the graph."""
    config = v1.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    return config


def noting_malformed(found):
    """Add to the list each node that would be blamed on the model if its lowering raised."""
    run = pipeline.attempt_import

    def checked(context, *others):
        attempt = run(context, *others)
        found.extend(validation.malformed_nodes(op for op in context.ops if "stand_in" not in op.path))
        return attempt

    return mock.patch.object(pipeline, "attempt_import", checked)


@contextmanager
def _recording(op_types):
    """Add to the set each op whose lowering runs."""

    def recorded(function):
        def run(op):
            op_types.add(op.type)
            return function(op)

        return run

    with ExitStack() as stack:
        for table in (registry.LOWERINGS, registry.CONTROL_LOWERINGS):
            stack.enter_context(mock.patch.dict(table, {name: recorded(function) for name, function in table.items()}))
        special = {
            name: [(kind, recorded(function)) for kind, function in lowerings]
            for name, lowerings in registry.SPECIAL_LOWERINGS.items()
        }
        stack.enter_context(mock.patch.dict(registry.SPECIAL_LOWERINGS, special))
        yield
