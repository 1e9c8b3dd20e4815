"""The messages of records. A Feature inside one is declared as bytes, so only those that are read get decoded."""

from tf2rank.protos import Schema

_FORMATS = ("Example", "SequenceExample", "ExampleListWithContext")
_LISTS = "bytes_list 1 BytesList, float_list 2 FloatList, int64_list 3 Int64List"

_SCHEMA = Schema(
    "tf2rank.records",
    {
        "Example": "features 1 Features",
        "SequenceExample": "context 1 Features, feature_lists 2 Features",
        "ExampleListWithContext": "examples 1 Example*, context 2 Example",
        "Features": "feature 1 FeatureMap*",
        "FeatureMap": "key 1 string, value 2 bytes",
        "FeatureList": "feature 1 bytes*",
        "Feature": _LISTS,
        "MergedFeatures": _LISTS,  # Features end to end parse as one of these, with all their values
        "BytesList": "value 1 bytes*",
        "FloatList": "value 1 float*",
        "Int64List": "value 1 int64*",
    },
    one_of={"Feature": ("bytes_list", "float_list", "int64_list")},
)

RECORDS = {name: _SCHEMA.message_class(name) for name in _FORMATS}
FeatureList = _SCHEMA.message_class("FeatureList")
FeatureMessage = _SCHEMA.message_class("Feature")
MergedFeatures = _SCHEMA.message_class("MergedFeatures")

LIST_OF_DTYPE = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}


def serialized_feature(dtype: str, values: list[bytes] | list[float] | list[int]) -> bytes:
    serialized: bytes = FeatureMessage(**{LIST_OF_DTYPE[dtype]: {"value": values}}).SerializeToString()
    return serialized
