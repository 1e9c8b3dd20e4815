"""Write the loader's tables of op definitions and constraints from the installed TensorFlow's op registry.

Run it again when TensorFlow adds ops or attributes, or an op gets a lowering: python scripts/make_op_definitions.py
"""

import json
from pathlib import Path

from google.protobuf import text_format
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session

from tf2rank.importer.tensorflow.ops import supported_ops
from tf2rank.savedmodel.dtypes import data_type

TABLE = Path(__file__).resolve().parent.parent / "tf2rank" / "savedmodel" / "op_definitions.json"
CONSTRAINTS = TABLE.with_name("op_constraints.json")


def registered_ops():
    buffer = pywrap_tf_session.TF_GetAllOpList()
    return op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetBuffer(buffer)).op


def trimmed(op):
    """Keep only what the loader reads, in protobuf's text format."""
    kept = op_def_pb2.OpDef(is_stateful=op.is_stateful)
    for output in op.output_arg:
        fields = ("name", "type", "type_attr", "number_attr", "type_list_attr")
        kept.output_arg.add(**{field: getattr(output, field) for field in fields})
    for attribute in op.attr:
        if attribute.HasField("default_value"):
            kept.attr.add(name=attribute.name, default_value=attribute.default_value)
    return text_format.MessageToString(kept, as_one_line=True, use_short_repeated_primitives=True)


def constraints(op):
    """For each input: its dtype, or the attribute that holds it, and the attribute that counts it."""
    inputs = [
        [data_type(given.type).name if given.type else "", given.type_attr or given.type_list_attr, given.number_attr]
        for given in op.input_arg
    ]
    attrs = {}
    for attribute in op.attr:
        listed = attribute.allowed_values.list
        allowed = [text.decode() for text in listed.s] + sorted({data_type(number).name for number in listed.type})
        rule = ({"allowed": allowed} if allowed else {}) | (
            {"minimum": attribute.minimum} if attribute.has_minimum else {}
        )
        attrs[attribute.name] = [attribute.type, rule]
    return {"inputs": inputs, "attrs": attrs}


def main():
    lowered = sorted((op for op in registered_ops() if op.name in supported_ops()), key=lambda op: op.name)
    lines = ",\n".join(f'"{op.name}": {json.dumps(constraints(op), separators=(",", ":"))}' for op in lowered)
    CONSTRAINTS.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
    table = {op.name: trimmed(op) for op in registered_ops() if not op.name.startswith("_")}
    TABLE.write_text(json.dumps(table, indent=0, sort_keys=True) + "\n", encoding="utf-8")
    print(f"{len(table)} ops in {TABLE}")


if __name__ == "__main__":
    main()
