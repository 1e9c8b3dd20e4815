"""Model's two calls on a small model that is built here, so that the expected scores are plain NumPy."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import tf2rank
from tests.recorded import Case
from tests.runtime.support import given
from tf2rank.encoding import steps
from tf2rank.encoding.column import DTYPES
from tf2rank.encoding.encoder import Encoder
from tf2rank.encoding.interface import Feature, Field, Form, Interface, Output, SignatureInput
from tf2rank.encoding.labels import label_list
from tf2rank.errors import InputError
from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.ir.program import Program
from tf2rank.ir.tensor import Tensor
from tf2rank.runtime import chunks
from tf2rank.runtime.scorer import Scorer

TABLE = np.arange(10, dtype=np.float32) * 100
USER = np.float32([1, 2, 3])


def scorer(engine="compiled"):
    """user · item + TABLE[id], where TensorFlow would raise on a negative id."""
    user, item, identifier = given("user", side=ir.Side.QUERY, d0=3), given("item", d0=3), given("id")
    score = build.contract(user, item, ["d0"]) + ir.Slice(build.constant(TABLE, ["d0"], "float"), {"d0": identifier})
    inputs, features, fields = [SignatureInput("unused", "float32", ("batch",))], [], []
    for node, dtype in ((user, "float32"), (item, "float32"), (identifier, "int64")):
        step = steps.make("feature", name=node.name, dtype=dtype, width=node.type.block_size, is_list=False)
        inputs.append(SignatureInput(node.name, dtype, ("batch", *node.type.shape)))
        features.append(Feature(node.name, dtype, node.type.shape, node.side))
        fields.append(Field(node.name, step, Form.DENSE, node.type, node.side, node.name))
    output = Output("y", steps.make("result", name="y", dtype="float32", width=1), "float32", (("batch",), (1,)))
    interface = Interface(tuple(inputs), tuple(features), tuple(fields), (output,))
    program = Program({"y": score}, {"the id is negative": identifier >= 0}, score=score)
    return Scorer(program, Encoder(interface), engine, threads=1)


def documents(count):
    return {"item": np.arange(count * 3, dtype=np.float32).reshape(count, 3) % 50, "id": np.arange(count) % 10}


def expected(count):
    return documents(count)["item"] @ USER + TABLE[documents(count)["id"]]


def read_only(array):
    array.flags.writeable = False
    return array


WAYS = {
    "as declared": lambda array: array,
    "lists": lambda array: array.tolist(),
    "float64": lambda array: array.astype(np.float64),
    "int32": lambda array: array.astype(np.int32),
    "int64": lambda array: array.astype(np.int64),
    "uint8": lambda array: array.astype(np.uint8),
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder()),
    "read-only": lambda array: read_only(array.copy()),
    "strided": lambda array: np.repeat(array, 2, axis=0)[::2],
    "column-major": np.asfortranarray,
}


@pytest.mark.parametrize("engine", ["compiled", "numpy"])
def test_every_way_of_giving_arrays_in_turn(engine):
    model = scorer(engine)
    for count in (7, 0, 1, 130):
        for way in WAYS.values():
            rows = {name: way(array) for name, array in documents(count).items()}
            np.testing.assert_array_equal(model.scores({"user": way(USER)}, rows), expected(count))
            outputs = model.outputs({"user": way(np.tile(USER, (count, 1))), **rows})
            np.testing.assert_array_equal(outputs["y"], expected(count).astype(np.float32)[:, None], strict=True)


def test_plain_arrays_pass_the_encoder_by(monkeypatch):
    model = scorer()
    monkeypatch.delattr(Encoder, "fields")
    with_unused = documents(5) | {"unused": np.zeros(5, np.float32)}
    as_double = documents(5) | {"item": documents(5)["item"].astype(np.float64)}
    for rows in (documents(5), with_unused, as_double):
        np.testing.assert_array_equal(model.scores({"user": USER}, rows), expected(5))
    one_id_for_all = model.scores({"user": USER, "id": np.int64(2)}, {"item": np.zeros((2, 3), np.float32)})
    assert one_id_for_all.tolist() == [200, 200]


def test_float64_is_rounded_as_the_encoder_rounds_it():
    rows = {"item": np.array([[2.0**24 + 1, -(2.0**23), 0]]), "id": np.zeros(1, np.int64)}
    assert scorer().scores({"user": USER}, rows).tolist() == [0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"itme": np.zeros((200, 3), np.float32)}, "no feature called 'itme'"),
        ({"item": np.zeros((200, 4), np.float32)}, "'item'"),
        ({"item": np.zeros((199, 3), np.float32)}, "has 199"),
        ({"item": np.full((200, 3), 1e300)}, "too large for float32"),
        ({"item": np.where(np.arange(600) == 500, 1e300, 0).reshape(200, 3)}, "too large for float32"),
        ({"id": np.arange(200) + 0.5}, "cannot hold 0.5"),
        ({"id": np.where(np.arange(200) == 150, 2**53 + 1, 0)}, r"exact only up to 2\^53"),
        ({"id": np.where(np.arange(200) == 150, -1, 0)}, "row 150 .* the id is negative"),
        ({"user": np.zeros((200, 3), np.float32)}, "both the query and the documents"),
    ],
)
def test_what_is_wrong_is_named_also_after_a_good_call(change, message):
    model = scorer()
    model.scores({"user": USER}, documents(200))
    with pytest.raises(InputError, match=message):
        model.scores({"user": USER}, documents(200) | change)
    np.testing.assert_array_equal(model.scores({"user": USER}, documents(200)), expected(200))


def test_a_large_batch_counts_its_rows_from_the_start(monkeypatch):
    monkeypatch.setattr(chunks, "ROWS_FOR_EACH_THREAD", 16)
    model, rows = scorer(), {name: array.tolist() for name, array in documents(50).items()}
    np.testing.assert_array_equal(model.scores({"user": USER}, rows), expected(50))
    np.testing.assert_array_equal(model.outputs({"user": [USER] * 50, **rows})["y"].ravel(), expected(50))
    rows["id"][40] = -1
    with pytest.raises(InputError, match="row 40 "):
        model.scores({"user": USER}, rows)


@pytest.mark.parametrize("way", ["as declared", "float64", "strided"])
def test_working_memory_stays_below_the_size_of_the_inputs(way):
    model, rows = scorer(), {name: WAYS[way](array) for name, array in documents(400_000).items()}
    model.scores({"user": USER}, rows)
    tracemalloc.start()
    scores = model.scores({"user": USER}, rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < scores.nbytes + 1_000_000


@pytest.mark.parametrize(
    ("dtype", "vocabulary", "others"),
    [
        ("string", [b"a", b"\xff", b"_hex_61", b"two\nlines", "å".encode(), b""], [b"b", b"_hex_ff", b"_hex_"]),
        ("int64", [0, 1, 7], [-1, -2, 2, 8, 9, 2**63 - 1, -(2**63)]),
        ("int32", [0, 5], [2**31 - 1, -(2**31), 4]),
        ("int64", [-3, 2**62], [3, 0, 2**62 + 1]),
    ],
)
@pytest.mark.parametrize("distinct", [False, True])
def test_a_bag_finds_exactly_the_values_of_its_vocabulary(dtype, vocabulary, others, distinct):
    bag, worth = given("bag", key=None), {value: 10.0**place for place, value in enumerate(vocabulary)}
    labels = [
        *label_list(np.array(vocabulary, DTYPES[dtype])),
        "01",
        "_hex_62",
        "_hex_z",
    ]  # no value has the last three
    table = ir.Constant(Tensor(bag.type, np.float32([*worth.values(), 0.5, 0.5, 0.5]), (labels,)))
    score = build.contract(build.call("min", bag, 1) if distinct else bag, table, ["key"])
    step = steps.make("feature", name="bag", dtype=dtype, width=1, is_list=True)
    interface = Interface(
        (SignatureInput("bag", dtype, ("batch",), composite="ragged"),),
        (Feature("bag", dtype, (), bag.side, is_list=True),),
        (Field("bag", step, Form.BAG, bag.type, bag.side),),
        (),
    )
    rows = [*([value] for value in vocabulary + others), [], vocabulary + others + vocabulary[:1]]
    wanted = [sum(worth.get(value, 0) for value in (set(row) if distinct else row)) for row in rows]
    model = Scorer(Program({}, score=score), Encoder(interface), "compiled", threads=1)
    assert model.scores({}, {"bag": rows}).tolist() == wanted


@pytest.mark.parametrize(
    ("dtype", "known", "others"),
    [
        ("string", [b"a", b"\xff", b"_hex_61", "é".encode(), b"a\nb"], [b"b", b"", b"_hex_ff", b"a\0"]),
        ("int64", [3, 0, 12], [-1, 4, 2**63 - 1, -(2**63)]),
        ("int64", [-7, 2**62 + 1], [7, 2**62, 0]),
    ],
)
def test_single_labels_score_alike_however_they_are_given(dtype, known, others):
    word, asked = given("word", key=None), given("asked", side=ir.Side.QUERY, key=None)
    worth = {value: 2.0 ** (place + 1) for place, value in enumerate(known)}
    table = ir.Constant(Tensor(word.type, np.float32([*worth.values()]), (label_list(np.array(known, DTYPES[dtype])),)))
    score = build.contract(word, table, ["key"]) + ir.Reduce(word, "sum") + build.contract(asked, table, ["key"]) * 100
    interface = Interface(
        tuple(SignatureInput(node.name, dtype, ("batch",)) for node in (word, asked)),
        tuple(Feature(node.name, dtype, (), node.side) for node in (word, asked)),
        tuple(
            Field(node.name, steps.make("feature", name=node.name, dtype=dtype), Form.LABEL, node.type, node.side)
            for node in (word, asked)
        ),
        (),
    )
    model = Scorer(Program({}, score=score), Encoder(interface), "compiled", threads=1)
    values = known + others
    array = np.array(values, DTYPES[dtype])
    for query in (known[1], others[0]):
        wanted = [worth.get(value, 0) + (value != b"") + 100 * worth.get(query, 0) for value in values]
        for rows in (array, values, tuple(values), array.repeat(2)[::2], pa.array(values)) * 2:
            assert model.scores({"asked": query}, {"word": rows}).tolist() == wanted
    for wrong in ([known[0], None], [known[0], 0.5], [[known[0]] * 2] * 2, np.ma.masked_all_like(array)):
        with pytest.raises(InputError, match="'word'"):
            model.scores({"asked": known[0]}, {"word": wrong})


def test_a_model_that_has_run_pickles():
    case = Case("ranker")
    model = tf2rank.convert(case.saved, **case.options)
    model(case.inputs)
    outputs = pickle.loads(pickle.dumps(model))(case.inputs)
    for name, wanted in case.expected.items():
        np.testing.assert_allclose(outputs[name], wanted, rtol=1e-4, atol=1e-5)


def test_without_llvmlite_the_numpy_engine_works_and_the_other_says_why_not(tmp_path):
    case = Case("ranker")
    tf2rank.convert(case.saved, **case.options).save(tmp_path / "app")
    script = """
import sys; sys.modules["llvmlite"] = None
import numpy, tf2rank
inputs = dict(numpy.load(sys.argv[2]))
print(len(tf2rank.load(sys.argv[1], engine="numpy")(inputs)))
try: tf2rank.load(sys.argv[1])(inputs)
except tf2rank.Error as error: print(error)
"""
    command = [sys.executable, "-c", script, tmp_path / "app", case.folder / "inputs.npz"]
    count, message = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert int(count) == len(case.expected)
    assert "use the engine 'numpy'" in message
