"""TensorFlow Ranking's example-in-example format: an ExampleListWithContext, written as an Example."""

from typing import Any

from tf2rank.encoding.interface import SignatureInput
from tf2rank.encoding.records.messages import RECORDS, FeatureMessage, serialized_feature
from tf2rank.errors import InputError


def unnested(given: SignatureInput, outer: Any) -> Any:
    """The ExampleListWithContext that an Example stands for. It may raise protobuf's DecodeError."""
    assert given.nested_keys is not None
    cells = [FeatureMessage.FromString(outer.features.feature.get(key, b"")) for key in given.nested_keys]
    contexts, examples = (cell.bytes_list.value for cell in cells)
    if len(contexts) > 1 or any(cell.WhichOneof("kind") not in (None, "bytes_list") for cell in cells):
        context_key, examples_key = given.nested_keys
        raise InputError(
            f"a record in {given.name!r} has something else in the place of Examples; "
            f"give one serialized Example under {context_key!r}, and a list of them under {examples_key!r}"
        )
    parse = RECORDS["Example"].FromString
    return RECORDS["ExampleListWithContext"](context=parse(b"".join(contexts)), examples=map(parse, examples))


def nested(keys: tuple[str, str], record: Any) -> Any:
    outer = RECORDS["Example"]()
    for key, messages in zip(keys, ([record.context], record.examples), strict=True):
        serialized = [message.SerializeToString(deterministic=True) for message in messages]
        outer.features.feature[key] = serialized_feature("string", serialized)
    return outer
