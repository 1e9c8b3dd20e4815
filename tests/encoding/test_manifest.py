import contextlib
import copy
import json

import numpy as np
import pytest

from tests.encoding.helpers import feature, field, step_of
from tf2rank.encoding.encoder import Encoder
from tf2rank.encoding.interface import Form, Interface, Output, SignatureInput
from tf2rank.encoding.manifest import dump_interface, load_interface
from tf2rank.encoding.released import fits_format_1
from tf2rank.encoding.steps import make
from tf2rank.errors import Error, PackageError

WORDS = np.array([b"", b"\xff\0", "å".encode(), *(b"w%d" % n for n in range(100))], object)
ROWS = {"word": [b"\xff\0", "w99", None], "x": [1, None, 3]}


def interface():
    word, x = feature("word", "string", source="in", default="å".encode()), feature("x", source="in", default=np.nan)
    ids = make("lookup", step_of(word), keys=WORDS, values=np.arange(len(WORDS)), default=np.array(-1))
    joined = make("join", step_of(word), make("constant", values=WORDS[1:2]), separator=b"\xfe")
    return Interface(
        (SignatureInput("in", "string", ("batch",), "Example"),),
        (word, x),
        (
            field("id", ids),
            field("bucket", make("bucketize", step_of(x), boundaries=[-np.inf, 2.0])),
            field("joined", joined, "tensor<float>(key{})", Form.LABEL),
        ),
        (Output("y", make("result", name="y", dtype="float32"), "float32", (("batch",), (1,)), padding=-np.inf),),
    )


def use(loaded):
    encoder = Encoder(loaded, {})
    batch = encoder.read(encoder.as_signature(ROWS))
    fields = encoder.fields(batch, [each.name for each in loaded.fields])
    results = {name: np.ones((1, width)) for name, width in encoder.result_widths.items()}
    return repr((fields, encoder.outputs(batch, results)))


def test_round_trip():
    stored, files = dump_interface(interface())
    loaded = load_interface(json.loads(json.dumps(stored, allow_nan=False)), files.__getitem__)
    assert use(loaded) == use(interface())
    assert dump_interface(loaded) == (stored, files)
    assert len(files) == 2
    assert [step["op"] for step in stored["steps"]].count("feature") == 2


@pytest.mark.parametrize(
    ("group", "change"),
    [
        ("steps", {"op": "wordpiece"}),
        ("steps", {"options": {"depth": 2}}),
        ("inputs", {"records": "ExampleInExample"}),
        ("features", {"depth": 2}),
        ("fields", {"form": "nested"}),
    ],
)
def test_what_the_first_release_lacks_needs_a_newer_format(group, change):
    stored, _ = dump_interface(interface())
    assert fits_format_1(stored)
    stored[group][0].update(change)
    assert not fits_format_1(stored)


def test_a_changed_file_is_noticed():
    stored, files = dump_interface(interface())
    with pytest.raises(PackageError, match="has changed"):
        load_interface(stored, lambda name: files[name][:-1] + b"!")


def test_no_path_leaves_the_folder():
    stored, _ = dump_interface(interface())
    stored["steps"][1]["options"]["keys"]["file"] = "../secret"
    with pytest.raises(PackageError, match="not the name"):
        load_interface(stored, pytest.fail)


def paths_in(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths_in(value[key], (*path, key))


@pytest.mark.parametrize("damage", [None, -1, 10**30, "x", [], {}])
def test_any_damaged_entry_gives_one_of_our_errors_or_is_harmless(damage):
    stored, files = dump_interface(interface())
    refused = 0
    for *path, last in paths_in(stored):
        damaged = parent = copy.deepcopy(stored)
        for key in path:
            parent = parent[key]
        parent[last] = damage
        try:
            loaded = load_interface(damaged, files.__getitem__)
        except PackageError:
            refused += 1
            continue
        with contextlib.suppress(Error):
            use(loaded)
    assert refused > 50
