"""Write the table in docs/ops.md from the importer's registry: python scripts/make_ops_table.py"""

from pathlib import Path

from tf2rank.importer.tensorflow import registry
from tf2rank.importer.tensorflow.ops import supported_ops

PAGE = Path(__file__).resolve().parent.parent / "docs" / "ops.md"
MARK = "<!-- scripts/make_ops_table.py writes everything below this line. -->"

# By where in the ops package the lowering is. The longest match counts; any other module is its own family.
FAMILIES = {
    "arithmetic": "Arithmetic",
    "activations": "Functions of one number",
    "logic": "Comparisons and selects",
    "casts": "Casts and rounding",
    "bits": "Bitwise",
    "products": "Products",
    "softmax": "Softmax",
    "normalisation": "Normalisation",
    "reductions": "Reductions",
    "segments": "Segments",
    "ordering": "Sorting and searching",
    "shapes": "Shapes",
    "layout": "Data movement",
    "slices": "Data movement",
    "reordering": "Data movement",
    "blocks": "Data movement",
    "gathers": "Gathers",
    "scatters": "Scatters and filters",
    "matrices": "Matrices",
    "convolutions": "Convolution and pooling",
    "pooling": "Convolution and pooling",
    "resizing": "Convolution and pooling",
    "fused_cells": "Recurrent cells",
    "cudnn": "Recurrent cells",
    "quantisation": "Quantisation",
    "gradients": "Gradients",
    "calls": "Constants, calls and assertions",
    "branches": "Branches and loops",
    "loops": "Branches and loops",
    "tensor_lists": "Tensor lists",
    "state": "Variables",
    "state.write": "Writes, if they change nothing that an output reads",
    "xla": "Modules exported from JAX",
    "randomness": "Noise, if it is switched off",
    "features.records": "Records",
    "features.example_lists": "Records",
    "features.text": "Text",
    "features.tokenizers": "TensorFlow Text",
    "features.tables": "Lookup tables",
    "features": "Sparse and ragged features",
    "scann": "Refused, with the way to do it in Vespa",
    "forests": "Decision forests",
    "boosted_trees": "Decision forests",
}


def family_of(op):
    lowering = registry.LOWERINGS.get(op) or registry.CONTROL_LOWERINGS[op]
    place = f"{lowering.__module__.removeprefix('tf2rank.importer.tensorflow.ops.')}.{lowering.__name__}."
    matches = [prefix for prefix in FAMILIES if place.startswith(f"{prefix}.")]
    return FAMILIES[max(matches, key=len)] if matches else place.partition(".")[0].replace("_", " ").capitalize()


def page():
    families = {family: [] for family in FAMILIES.values()}
    for op in supported_ops():
        families.setdefault(family_of(op), []).append(f"`{op}`")
    rows = [f"| {family} | {' '.join(ops)} |" for family, ops in families.items() if ops]
    prose = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return "\n".join([prose + MARK, "", "| Family | Ops |", "|---|---|", *rows, ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
