"""Runs a SavedModel in TensorFlow, from any tensors to any others."""

import enum
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tf2rank.agreement.tensorflow_engine import loading, perturbation
from tf2rank.agreement.tensorflow_engine.editing import EditedGraph, node_of
from tf2rank.agreement.tensorflow_engine.jax_modules import StoredGradients
from tf2rank.agreement.tensorflow_engine.library import quiet, tensorflow
from tf2rank.encoding.composites import partition_of
from tf2rank.errors import Error, SetupError
from tf2rank.importer.tensorflow.endpoints import Endpoints, Source
from tf2rank.importer.tensorflow.tensor_names import Location, locate_exactly
from tf2rank.ir.tensor import Array
from tf2rank.savedmodel import SavedModel

_NO_KERNEL = re.compile("No OpKernel|No registered|not registered|NodeDef")
_LONGEST_MESSAGE = 400

# By the names of their ops: the package to install, and the modules that register them.
_LIBRARIES = {
    "SimpleML.*": ("ydf-tf", "ydf_tf", "tensorflow_decision_forests"),
    "TFRA>.*": ("tensorflow-recommenders-addons", "tensorflow_recommenders_addons.dynamic_embedding"),
    "TFText>.*|FastBert.*|.*WithOffsets(V2)?|(CaseFold|Normalize)UTF8": ("tensorflow-text", "tensorflow_text"),
}


class CannotRun(SetupError):
    """The installed TensorFlow cannot run the model on any input."""


class Raises(Error):
    """TensorFlow refuses these rows."""


class Mode(enum.Enum):
    OPTIMISED = enum.auto()  # with TensorFlow's default settings, as it is served
    AS_WRITTEN = enum.auto()
    PERTURBED = enum.auto()  # as written, with the rounding errors that `Runner.each_perturbation` sets


class Runner:
    """`wanted` are the tensors to fetch, by any names. Those within a first-generation branch or loop are left out.

    `differentiate` names one of them, and the dense inputs that `gradients` is to be taken for.
    """

    def __init__(
        self,
        saved: SavedModel,
        graph_file: Path,
        endpoints: Endpoints,
        wanted: Mapping[str, Location],
        differentiate: tuple[str, Sequence[str]] | None = None,
        mode: Mode = Mode.OPTIMISED,
    ) -> None:
        self._tf = tf = tensorflow()
        self._saved, self._sources = saved, endpoints.sources
        self._gradients: tuple[str, dict[str, str]] | None = None
        self.version: str = tf.__version__
        with self._errors_translated():
            meta_graph = loading.read_meta_graph(graph_file, saved)
            self._captured = loading.captured_constants(meta_graph, saved, endpoints.signature)
            graph = EditedGraph(meta_graph.graph_def, saved, tf.compat.v1.NodeDef)
            # A call has no gradient in the file, and carries optimiser settings of its own.
            self._edit(graph, wanted, inline_all=bool(differentiate) or mode is not Mode.OPTIMISED)
            stored = StoredGradients(meta_graph, graph.nodes) if differentiate else None
            outputs = list(map(node_of, self._fetches.values()))
            self.ops = set[str]().union(*(graph.ops_of(graph.nodes[name]) for name in graph.needed(outputs)))
            self._require_ops(self.ops)
            graph_def = graph.graph_def([*outputs, *loading.starting_nodes(meta_graph, saved)])
            loading.refuse_reaching_out(saved, graph_def)
            self._present = {node.name for node in graph_def.node}
            self._import(graph_def)
            if differentiate and stored:
                stored.attach(self._graph)
                self._gradients = self._differentiate(*differentiate)
            if mode is Mode.PERTURBED:
                self._import(perturbation.perturbed(self._graph.as_graph_def()))
            config = tf.compat.v1.ConfigProto(device_count={"GPU": 0}, allow_soft_placement=True)
            config.graph_options.rewrite_options.disable_meta_optimizer = mode is not Mode.OPTIMISED
            self._session = tf.compat.v1.Session(graph=self._graph, config=config)
            if mode is Mode.PERTURBED:
                self._set_frequency = self._frequency_setter()
                self._set_frequency(0.0)
            loading.start(self._session, meta_graph, saved, self._present)
            if endpoints.signature and meta_graph.HasField("object_graph_def"):
                loading.fill_from_objects(self._session, graph, saved, endpoints.signature, outputs)

    def close(self) -> None:
        self._session.close()

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        return self._run(self._fetches, self._feeds(inputs))

    def gradients(self, inputs: Mapping[str, Any], weights: Array) -> dict[str, Array]:
        """Of the weighted sum of the output's cells. An input that the output does not depend on is left out."""
        assert self._gradients is not None
        given, fetches = self._gradients
        try:
            return self._run(fetches, {**self._feeds(inputs), given: weights})
        except Raises as error:
            raise self._cannot_differentiate(error) from None

    def each_perturbation(self, compute: Callable[[], dict[str, Array]]) -> list[dict[str, Array]]:
        """What `compute` gets from this runner without any perturbation, and then with each that raises no error."""
        found = []
        for frequency in [0.0, *np.random.default_rng(0).uniform(1e9, 2e9, perturbation.RUNS)]:
            self._set_frequency(frequency)
            try:
                found.append(compute())
            except Raises:
                if not frequency:
                    break
        return found

    def _import(self, graph_def: Any) -> None:
        with self._tf.Graph().as_default() as self._graph:
            self._tf.graph_util.import_graph_def(graph_def, name="")

    def _frequency_setter(self) -> Callable[[float], object]:
        with self._graph.as_default():
            given = self._tf.compat.v1.placeholder(self._tf.float64, [])
            assign = self._tf.raw_ops.AssignVariableOp(resource=perturbation.frequency_handle(), value=given)
        return lambda frequency: self._session.run(assign, {given: frequency})

    def _edit(self, graph: EditedGraph, wanted: Mapping[str, Location], inline_all: bool) -> None:
        fetches = {name: graph.expose(location) for name, location in wanted.items()}
        fed = {
            source.name: [graph.expose(self._locate(tensor)) for tensor in source.tensors] for source in self._sources
        }
        if inline_all:
            graph.inline_all((location.calls or (location.node,))[0].name for location in wanted.values())
        cuts = [
            s for s in self._sources if not s.composite and graph.nodes[node_of(fed[s.name][0])].op != "Placeholder"
        ]
        for source in cuts:
            fed[source.name] = [graph.cut(fed[source.name][0], self._tf.as_dtype(source.dtype).as_datatype_enum)]
        if cuts:
            graph.stop_waiting_for(lambda node: not all(map(_is_registered, graph.ops_of(node))))
        hidden = graph.conditional_nodes() if any(node.op == "Switch" for node in graph.nodes.values()) else set()
        self._fed = fed
        self._fetches = {name: graph.resolved(at) for name, at in fetches.items() if node_of(at) not in hidden}

    def _locate(self, tensor: tuple[str, int]) -> Location:
        location = locate_exactly(self._saved, f"{tensor[0]}:{tensor[1]}")
        if location is None:
            raise self._cannot_run(f"the graph has no input {tensor[0]!r}")
        return location

    def _require_ops(self, ops: set[str]) -> None:
        for pattern, (_, *modules) in _LIBRARIES.items():
            for module in modules:
                if any(re.fullmatch(pattern, op) and not _is_registered(op) for op in ops):
                    with suppress(Exception):  # it fails in many ways beside a TensorFlow that it was not built for
                        import_module(module)
        if unknown := sorted(op for op in ops if not _is_registered(op)):
            packages = [names[0] for key, names in _LIBRARIES.items() if any(re.fullmatch(key, op) for op in unknown)]
            remedy = f"Install {' and '.join(packages)}" if packages else "Load the kernel with --op-library FILE.so"
            raise self._cannot_run(f"it does not have the op {', '.join(unknown)}", f"{remedy}, or compare")

    def _differentiate(self, output: str, of: Sequence[str]) -> tuple[str, dict[str, str]]:
        tf, graph = self._tf, self._graph
        names = [name for name in of if node_of(self._fed[name][0]) in self._present]
        try:
            with quiet(), graph.as_default():
                result = graph.get_tensor_by_name(self._fetches[output])
                weights = tf.compat.v1.placeholder(result.dtype)
                tensors = [graph.get_tensor_by_name(self._fed[name][0]) for name in names]
                found = zip(names, tf.gradients(tf.reduce_sum(result * weights), tensors), strict=True)
                slopes = {name: tf.convert_to_tensor(value).name for name, value in found if value is not None}
                return weights.name, slopes
        except (LookupError, ValueError, TypeError, AttributeError, AssertionError, tf.errors.OpError) as error:
            raise self._cannot_differentiate(error) from None

    def _cannot_differentiate(self, error: Exception) -> CannotRun:
        folder = self._saved.folder
        return CannotRun(f"TensorFlow cannot differentiate {folder} ({_brief(error)}); verify without --gradients")

    def _feeds(self, inputs: Mapping[str, Any]) -> dict[Any, Any]:
        feeds = loading.asset_feeds(self._saved) | self._captured
        for source in self._sources:
            dtype = self._tf.as_dtype(source.dtype).as_numpy_dtype
            value = inputs.get(source.name) if source.value is None else _for_all_rows(source, self._sources, inputs)
            feeds.update(zip(self._fed[source.name], _components(source, value, dtype), strict=False))
        return {name: value for name, value in feeds.items() if node_of(name) in self._present}

    def _run(self, fetches: Mapping[str, Any], feeds: Mapping[Any, Any]) -> dict[str, Array]:
        errors = self._tf.errors
        with self._errors_translated():
            try:
                values = self._session.run(dict(fetches), feeds)
            except (errors.InvalidArgumentError, errors.OutOfRangeError) as error:
                if _NO_KERNEL.search(error.message):
                    raise
                raise Raises(_brief(error)) from None
        return {name: np.array(v, object) if isinstance(v, bytes) else np.asarray(v) for name, v in values.items()}

    @contextmanager
    def _errors_translated(self) -> Iterator[None]:
        from google.protobuf import message, text_format

        failures = (ValueError, TypeError, KeyError, RuntimeError, message.Error, text_format.Error)
        try:
            with quiet():
                yield
        except Error:
            raise
        except (self._tf.errors.OpError, *failures) as error:
            raise self._cannot_run(_brief(error)) from None

    def _cannot_run(self, cause: str, remedy: str = "Compare") -> CannotRun:
        return CannotRun(
            f"TensorFlow {self.version} cannot run {self._saved.folder}: {cause.rstrip('.')}. {remedy} with answers "
            "recorded where the model does run: --inputs FILE --expected FILE."
        )


def _is_registered(op: str) -> bool:
    from tensorflow.python.framework import op_def_registry

    return op_def_registry.get(op) is not None


def _brief(error: Exception) -> str:
    """The message without the stack traces and node lists around it."""
    text = str(getattr(error, "message", error))
    text = re.sub(
        r"(?s)^.*(\nNode: '[^\n]*'\n|<stack traces unavailable>)|\n\s*\[\[.*|Original stack trace.*", "", text
    )
    return " ".join(re.sub(r"\{\{function_node [^}]*}}|Graph execution error:", "", text).split())[:_LONGEST_MESSAGE]


def _for_all_rows(fixed: Source, sources: Sequence[Source], inputs: Mapping[str, Any]) -> Array:
    """A constant's value, with each open axis as long as the other inputs have it."""
    assert fixed.value is not None
    sizes = dict(enumerate(fixed.value.shape))
    for source in (source for source in sources if source.name in inputs and source.value is None):
        value = inputs[source.name]
        shape = value[2] if source.composite == "sparse" else [len(value)] if source.composite else np.shape(value)
        for axis, (ours, theirs, size) in enumerate(zip(fixed.shape or (), source.shape or (), shape, strict=False)):
            sizes[axis] = max(sizes[axis], size) if ours is None and theirs is None else sizes[axis]
    return np.broadcast_to(fixed.value, list(sizes.values()))


def _components(source: Source, value: Any, dtype: Any) -> list[Any]:
    """The tensors that an input is fed as. One that the model does not read may come without a value."""
    if source.composite == "sparse":
        rank = len(source.shape or (None, None))
        return list(value or (np.zeros((0, rank), np.int64), np.zeros(0, dtype), np.ones(rank, np.int64)))
    if source.composite == "ragged":
        items, splits = value or [], []
        for _ in source.tensors[1 : None if source.partition == "splits" else 2]:
            splits.append(np.cumsum([0, *map(len, items)]))
            items = list(chain.from_iterable(items))
        item_shape = [size or 1 for size in (source.shape or ())[len(splits) + 1 :]]
        values = np.array(items, dtype)
        if not source.parts or splits[1:]:
            return [values.reshape(len(items), *item_shape), *splits]
        partition = partition_of(splits[0], source.partition).reshape(-1, *(source.partition_info[0].shape or ())[1:])
        return [values.reshape(len(items), *item_shape), partition, len(value or [])]
    if value is None:
        shape = [1 if size is None else size for size in source.shape or ()]
        return [np.full(shape, b"" if source.dtype == "string" else 1, dtype)]  # 0 would hide that it is read
    if isinstance(value, list) and source.shape and np.ndim(value) < len(source.shape):
        # Lists of one length, which lack an axis if they are empty, or if the input is one query's [1, None].
        value, last = np.array(value, dtype), len(source.shape) - source.shape[::-1].index(None)
        ones = source.shape[:1] if source.shape[:2] == (1, None) and source.shape.count(None) == 1 else ()
        value = value.reshape(*ones, *value.shape[: last - len(ones)], *source.shape[last:])
    return [value]
