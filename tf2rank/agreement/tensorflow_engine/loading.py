"""A SavedModel in a session, loaded as TensorFlow Serving does: the restore op, and then the init op."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from tf2rank.agreement.tensorflow_engine.editing import EditedGraph, node_of
from tf2rank.agreement.tensorflow_engine.library import tensorflow
from tf2rank.errors import SavedModelError
from tf2rank.savedmodel import SavedModel

# Ops that reach outside the process. Scoring needs none of them.
_REACHING_OUT = re.compile(
    r"WriteFile|ReadFile|MatchingFiles|Save(V2|Slices)?|MergeV2Checkpoints|(Eager)?PyFunc(Stateless)?|(Try)?Rpc.*"
    r"|Abort|.*SummaryFileWriter|.*SummaryDbWriter|Debug(Identity|NanCount|NumericSummary)(V3)?|.*Dataset(V\d)?"
    r"|DatasetToTFRecord|.*Reader(V2)?|ImmutableConst|RemoteCall"
)


def read_meta_graph(graph_file: Path, saved: SavedModel) -> Any:
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel as SavedModelProto

    model, data = SavedModelProto(), graph_file.read_bytes()
    if data.startswith((b"\x08", b"\x12")):
        model.ParseFromString(data)
    else:
        text_format.Parse(data.decode("utf-8-sig"), model, allow_unknown_field=True)
    meta_graph = next(graph for graph in model.meta_graphs if set(graph.meta_info_def.tags) == set(saved.tags))
    if meta_graph.HasField("object_graph_def"):
        # In TensorFlow 2 a variable is an object, and two of one name are still two.
        for node in meta_graph.graph_def.node:
            if node.op == "VarHandleOp":
                node.attr["shared_name"].s = node.name.encode()
    return meta_graph


def captured_constants(meta_graph: Any, saved: SavedModel, signature: str | None) -> dict[str, Any]:
    """Feeds for the floats that a TensorFlow 2 signature has captured, so that they are not folded.

    `tf.saved_model.load` cannot fold them either, and so really divides by one, where a session would multiply.
    """
    outputs = saved.signatures[signature].outputs.values() if signature else ()
    calls = {info.tensor.node for info in outputs if info.tensor} if meta_graph.HasField("object_graph_def") else ()
    arguments = {tensor.node for call in calls for tensor in saved.graph.nodes[call].inputs}
    tf, nodes = tensorflow(), [n for n in meta_graph.graph_def.node if n.name in arguments and n.op == "Const"]
    floats = [node for node in nodes if node.attr["dtype"].type in (tf.float32, tf.float64)]
    return {f"{node.name}:0": tf.make_ndarray(node.attr["value"].tensor) for node in floats}


def starting_nodes(meta_graph: Any, saved: SavedModel) -> list[str]:
    saver = meta_graph.saver_def
    restoring = [saver.restore_op_name, saver.filename_tensor_name] if _has_checkpoint(meta_graph, saved) else []
    return [*map(node_of, restoring), *saved.init_ops]


def refuse_reaching_out(saved: SavedModel, graph_def: Any) -> None:
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    functions = {function.signature.name for function in graph_def.library.function}
    for node in (node for body in bodies for node in body if node.op not in functions):
        streams = [node.attr["output_stream"].s] if "output_stream" in node.attr else []
        streams += node.attr["debug_urls"].list.s if "debug_urls" in node.attr else []
        if _REACHING_OUT.fullmatch(node.op) or any(b"://" in stream for stream in streams):
            raise SavedModelError(
                f"node {node.name!r} ({node.op}) of {saved.folder} would reach files, the network or Python, so "
                "TensorFlow is not given it. Export the model without that node, or pass --inputs and --expected."
            )


def asset_feeds(saved: SavedModel) -> dict[Any, Any]:
    """An asset that is missing or outside the model's folder gets no path, least of all the one in the graph."""
    return {f"{node}:0": bytes(saved.assets.get(node, b"")) for node in saved.asset_names}


def start(session: Any, meta_graph: Any, saved: SavedModel, present: Iterable[str]) -> None:
    names = set(present)
    assets = {name: path for name, path in asset_feeds(saved).items() if node_of(name) in names}
    if _has_checkpoint(meta_graph, saved):
        saver, prefix = meta_graph.saver_def, bytes(saved.folder / "variables" / "variables")
        restore = session.graph.get_operation_by_name(node_of(saver.restore_op_name))
        session.run(restore, {**assets, saver.filename_tensor_name: prefix})
    if saved.init_ops:
        session.run([session.graph.get_operation_by_name(name) for name in saved.init_ops], assets)


def fill_from_objects(session: Any, graph: EditedGraph, saved: SavedModel, signature: str, wanted: list[str]) -> None:
    """Give the variables that the restore op left empty their values from `tf.saved_model.load`.

    That is the case for a Keras 3 model inside a tf.Module, whose signature reads other handles than are restored.
    """
    tf = tensorflow()
    with session.graph.as_default():
        handles = {
            name: session.graph.get_tensor_by_name(f"{name}:0")
            for name in graph.needed(wanted)
            if graph.nodes[name].op == "VarHandleOp"
        }
        tests = {name: tf.raw_ops.VarIsInitializedOp(resource=handle) for name, handle in handles.items()}
    empty = [name for name, is_filled in (session.run(tests) if tests else {}).items() if not is_filled]
    outputs = [info.tensor for info in saved.signatures[signature].outputs.values() if info.tensor]
    if not empty or not outputs:
        return
    objects = tf.saved_model.load(str(saved.folder), list(saved.tags))
    captured = objects.signatures[signature].captured_inputs
    arguments = saved.graph.nodes[outputs[0].node].inputs
    resources = dict(zip((tensor.node for tensor in reversed(arguments)), reversed(captured), strict=False))
    for name in (name for name in empty if name in resources):
        dtype = handles[name].op.get_attr("dtype")
        value = tf.raw_ops.ReadVariableOp(resource=resources[name], dtype=dtype).numpy()
        with session.graph.as_default():
            given = tf.compat.v1.placeholder(dtype)
            session.run(tf.raw_ops.AssignVariableOp(resource=handles[name], value=given), {given: value})


def _has_checkpoint(meta_graph: Any, saved: SavedModel) -> bool:
    return bool(meta_graph.saver_def.restore_op_name) and (saved.folder / "variables" / "variables.index").exists()
