"""Targets that read expressions, constant files, records and data files."""

import contextlib
import gzip
import io
import json

import numpy as np

from scripts.fuzz.support import AnyChecksum, rewrite
from tests.datafiles.reading import feature, interface
from tf2rank import Error, evaluate, limits
from tf2rank.datafiles import read_rows, source, tfrecord
from tf2rank.encoding.interface import SignatureInput
from tf2rank.encoding.records.messages import RECORDS, FeatureList, serialized_feature
from tf2rank.encoding.records.parser import Parser
from tf2rank.vespa.package import constants

TENSORS = {
    "a": "2",
    "t": "tensor<float>(x[3]):[1,2,3]",
    "m": "tensor(x[3],y[2])(x - y)",
    "b": "tensor<int8>(k{},x[3]):{a:[1,2,3],1:[4,5,6]}",
    "s": "tensor<bfloat16>(k{}):{a:1,b:2}",
    "e": "tensor(j{},k{}):{p:{a:1}}",
}
EXPRESSIONS = [
    *TENSORS.values(),
    "if(a < 1.5e3 && !a in [1, 'x\\x41'], -t ^ 2, max(t, a) % 3, 0.5) # note",
    "reduce(b * m * s, sum, k, x) + median(e) + softmax(t, x) + concat(t, a, y)",
    "tensor(i[2],j[3])(b{k:(i), x:(j)} + sum(m{x:(j)} * i) + t[1] + count(e{j:(i)}))",
    "join(rename(m, (x,y), (y,z)), merge(s, s, f(p,q)(p)), f(p,q)(if(p, q, erf(p))))",
    "map_subspaces(filter_subspaces(b, f(v)(sum(v))), f(v)(tensor(z[2])(v{x:(z)})))",
    "switch(a) { case 1: top(1, s), default: cell_order(cell_cast(s, int8), max) }",
    "sum(unpack_bits(b, float, big)) + range(x[3]) * diag(x[3],y[2]) * argmax(m, y)",
    "tensor(k{},x[2]):{{k:'a',x:1}:a, {k:b,x:0}:$a}",
]


def expression_target(scratch):
    limits.MAX_COMPUTED_CELLS = 1 << 16  # keeps each run short
    inputs = {name: evaluate(text) for name, text in TENSORS.items()}

    def run(data):
        result = evaluate(data.decode(errors="replace"), inputs)
        blocks = (len(result.labels[0]),) if result.type.mapped else ()
        assert (result.cells.shape, result.cells.dtype) == (blocks + result.type.shape, result.type.dtype)

    return [text.encode() for text in EXPRESSIONS], run


def constant_target(path, chunks_of):
    """The first byte chooses the declared type, and the rest is the file."""
    tensors = [evaluate(text) for name, text in TENSORS.items() if name != "a"]
    seeds = [bytes([number]) + b"".join(chunks_of(tensor)) for number, tensor in enumerate(tensors)]
    if path.suffix == ".json":
        seeds += [bytes([number]) + json.dumps(tensor.to_json()).encode() for number, tensor in enumerate(tensors)]
        seeds.append(b'\2{"blocks": [{"address": {"k": "a"}, "values": "0102FF"}]}')

    def run(data):
        rewrite(path, data[1:])
        constants.read_constant(path, tensors[sum(data[:1]) % len(tensors)].type)

    return seeds, run


def features_in(name, part):
    return [
        feature(f"{part}.v", "float32", (2,), source=name, part=part, key="v"),
        feature(f"{part}.n", "int64", default=1, source=name, part=part, key="n"),
        feature(f"{part}.s", "string", is_list=True, source=name, part=part, key="s"),
    ]


def sample_records():
    values = {"v": ("float32", [1.0, 2.0]), "n": ("int64", [-3]), "s": ("string", [b"a", b"b"])}
    cells = {key: serialized_feature(*value) for key, value in values.items()}
    frames = {key: FeatureList(feature=[cell, cell]).SerializeToString() for key, cell in cells.items()}
    example = RECORDS["Example"](features={"feature": cells})
    return {
        "Example": example,
        "SequenceExample": RECORDS["SequenceExample"](context={"feature": cells}, feature_lists={"feature": frames}),
        "ExampleListWithContext": RECORDS["ExampleListWithContext"](context=example, examples=[example] * 2),
    }


def records_target(scratch):
    """The first byte chooses the parser, and the rest is a record that follows a sound one."""
    sound = {kind: message.SerializeToString() for kind, message in sample_records().items()}
    cases = [
        ("Example", ["features"], False),
        ("SequenceExample", ["context", "feature_lists"], False),
        ("SequenceExample", ["context", "feature_lists"], True),
        ("ExampleListWithContext", ["context", "features"], True),
    ]
    parsers = []
    for kind, parts, listwise in cases:
        features = [one for part in parts for one in features_in("records", part)]
        parsers.append((Parser(SignatureInput("records", "string", ("batch",), kind), features, listwise), sound[kind]))

    def run(data):
        parser, record = parsers[sum(data[:1]) % len(parsers)]
        parser.parse([record, data[1:]])

    return [bytes([number]) + record for number, (_, record) in enumerate(parsers)], run


def data_target(scratch):
    """An input is a data file, read for two models. The checksums of records' contents are switched off."""
    models = [
        interface(feature("v", shape=(2,))),
        interface(feature("v", shape=(2,)), feature("n", "int64", default=1), feature("s", "string", is_list=True)),
    ]
    record = sample_records()["Example"].SerializeToString()
    length = len(record).to_bytes(8, "little")
    archive, array = io.BytesIO(), io.BytesIO()
    np.savez(archive, v=np.ones((2, 2)), n=[1, 2], s=["a", "b"])
    np.save(array, np.ones((2, 2)))
    table = b"title\nv,n,s\n\"[1.5,2]\",1e3,\"['a' 'b']\"\n1 2,,a|b\n"
    seeds = [
        table,
        gzip.compress(table),
        b"v_0;v_1;n;s\n1.234,5;2;1 000;a\n",
        b'[{"v": [1, 2.5], "n": null, "s": ["a"]}, {"x": {"v": [1, NaN]}}]',
        b'{"v": [[1, 2], [3, 4]], "n": [1, 2], "s": [[], ["a"]]}',
        b'{"instances": [[1, 2]]}',
        b"1 qid:7 1:0.5 2:3 # n = 1\n",
        length + source.masked_checksum(length) + record + bytes(4),
        archive.getvalue(),
        array.getvalue(),
    ]
    tfrecord.masked_checksum = lambda data: AnyChecksum()

    def run(data):
        rewrite(scratch / "rows", data)
        for model, query_id in zip(models, (None, "n"), strict=True):
            with contextlib.suppress(Error):
                list(read_rows(scratch / "rows", model, query_id=query_id, chunk_rows=2))

    return seeds, run


TARGETS = {
    "expression": expression_target,
    "tbf": lambda scratch: constant_target(scratch / "constant.tbf", constants.binary_chunks),
    "json": lambda scratch: constant_target(scratch / "constant.json", constants.json_chunks),
    "records": records_target,
    "data": data_target,
}
