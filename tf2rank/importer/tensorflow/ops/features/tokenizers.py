"""TensorFlow Text's normalisers and tokenizers. The encoder runs them."""

from typing import Any

import numpy as np

from tf2rank.hir.builders.ragged import pieces
from tf2rank.hir.values import Operand, Value
from tf2rank.importer.tensorflow.lazy import Work
from tf2rank.importer.tensorflow.ops.features.tables import Vocabulary, contents
from tf2rank.importer.tensorflow.ops.features.text import pointwise
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls, lowers
from tf2rank.importer.tensorflow.walker import lowered
from tf2rank.savedmodel.text_models import read_normalizer, read_spaces, read_wordpiece


def _no_offsets(op: Op) -> Value:
    return op.failure("the encoder does not keep the tokens' offsets. Export the model with tokenize() instead.")


def _table(op: Op) -> bytes:
    table = op.array(1)
    return bytes(table.item()) if table.dtype == object else table.tobytes()


def _split(op: Op, step: str, **options: Any) -> tuple[Operand, Value]:
    """The pieces of all strings, and their row splits."""
    lists = pieces(step, op[0], **options)
    return lists.values, lists.splits()


@lowers("CaseFoldUTF8")
def case_fold(op: Op) -> Value:
    return pointwise("case_fold", op[0])


@lowers("NormalizeUTF8")
def normalize(op: Op) -> Value:
    return pointwise("normalize", op[0], form=op.attrs["normalization_form"].upper())


@lowers("FastBertNormalize")
def fast_normalize(op: Op) -> Outputs:
    changes = read_normalizer(_table(op))
    old, new = np.array(list(changes), np.int32), np.array(list(changes.values()), object)
    return [pointwise("replace_characters", op[0], old=old, new=new), _no_offsets(op), _no_offsets(op)]


@lowers("RegexSplitWithOffsets")
def regex_split(op: Op) -> Outputs:
    tokens, splits = _split(op, "regex_split", pattern=op.array(1).item(), keep=op.array(2).item())
    return [tokens, _no_offsets(op), _no_offsets(op), splits]


@lowers("TFText>WhitespaceTokenizeWithOffsetsV2")
def split_at_spaces(op: Op) -> Outputs:
    tokens, splits = _split(op, "split_at_spaces", spaces=np.array(read_spaces(_table(op)), np.int32))
    return [tokens, splits, _no_offsets(op), _no_offsets(op)]


@lowers("FastWordpieceTokenizeWithOffsets")
def fast_wordpieces(op: Op) -> Outputs:
    model = read_wordpiece(_table(op))
    options = model.step_options()
    tokens, splits = _split(op, "wordpieces", **options)
    keys = options["vocabulary"]
    ids = pointwise(
        "lookup", tokens, keys=keys, values=np.array([model.ids[key] for key in keys]), default=np.array(-1)
    )
    return [tokens, ids, splits, _no_offsets(op), _no_offsets(op)]


@controls("WordpieceTokenizeWithOffsets")
def wordpieces(op: Op) -> Work[Outputs]:
    inputs = [(yield op.inputs[0]), (yield from contents(op.with_inputs(op.inputs[1:])))]
    return lowered(op.with_inputs(inputs), _wordpieces)


def _wordpieces(op: Op) -> Outputs:
    table, attrs = op.special(1, Vocabulary), op.attrs
    lists = pieces(
        "wordpieces",
        op[0],
        vocabulary=table.keys.array[table.values.array.ravel() != -1],  # the kernel's mark of an absent key
        suffix_indicator=attrs["suffix_indicator"],
        unknown=attrs["unknown_token"] if attrs["use_unknown_token"] else None,
        max_word_bytes=attrs["max_bytes_per_word"],
        max_piece_characters=attrs.get("max_chars_per_token", 0),
        splits_unknown=attrs.get("split_unknown_characters", False),
    )
    bounds = lists.splits() if attrs.get("output_row_partition_type") == b"row_splits" else lists.lengths
    return [lists.values, bounds, _no_offsets(op), _no_offsets(op)]
