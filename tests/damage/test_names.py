"""A model's names and words stay text: in file names, schemas, expressions, scores and the terminal."""

import csv
import io
import json
import re

import numpy as np
import pytest

import tf2rank
from tests.damage.writing import Graph
from tests.recorded import serialize
from tf2rank.model import runner_of
from tf2rank.streaming.scoring import write_scores

NAMES = [
    '"quoted" \\',
    "two\nlines\r\n} rank-profile planted {",
    "# {x:(1)} $y, f(a)(a)",
    "\x1b[2J\x1b]0;title\x07\x9b",
    "../../../escaped",
    "/absolute",
    "größe 価格 \u202e🙂",
    "<![CDATA[&amp;",
    "=1+1's",
    "long" * 2000,
]
rng = np.random.default_rng(0)
TABLE, KERNEL = rng.standard_normal((len(NAMES) + 1, 8), np.float32), rng.standard_normal((200, 8), np.float32)
INPUTS = {name: rng.standard_normal((len(NAMES), 200), np.float32) for name in NAMES}
EXPECTED = {name: (np.tanh(values @ KERNEL) * TABLE[1:]).sum(1) for name, values in INPUTS.items()}


def hostile_model(folder):
    """Each name is that of an input, a constant, a node, an output and a word."""
    graph = Graph()
    ids = graph.vocabulary([name.encode() for name in NAMES], graph.input("word", (-1,), "string"))
    vector = graph.add("GatherV2", TABLE, ids, 0, Tparams="float32")
    for name in NAMES:
        product = graph.math("MatMul", graph.input(name, (-1, 200)), graph.constant(KERNEL, f"{name}/kernel"))
        hidden = graph.math("Tanh", product, name=f"{name}/Tanh")
        graph.output(graph.math("Sum", graph.math("Mul", hidden, vector), [1], name=f"{name}/Sum"), name)
    return graph.save(folder)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def is_harmless(text):
    return text.replace("\n", "").isprintable()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return hostile_model(tmp_path_factory.mktemp("names"))


@pytest.mark.parametrize("options", [[], ["--stateless"], ["--json-constants", "--query", NAMES[1]]], ids=len)
def test_names_stay_text_and_the_package_deploys(run, vespa, saved, tmp_path, options):
    folder = tmp_path / "a" / "b" / "c" / "app"
    folder.parent.mkdir(parents=True)
    ending = run("convert", saved, "-o", folder, *options)
    assert ending.status == 0 and is_harmless(ending.output + ending.errors), ending.errors
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert re.fullmatch(r"[\w./-]{1,200}", str(path.relative_to(folder)), re.ASCII)
        if path.suffix in (".sd", ".profile", ".model", ".xml"):
            text = path.read_text(encoding="utf-8")
            assert is_harmless(text) and not re.search(r"^[^#\n]*rank-profile planted", text, re.MULTILINE)

    model = tf2rank.load(folder, engine="numpy")
    inputs = INPUTS | {"word": NAMES}
    batch = runner_of(model).encoder.read_rows(inputs)
    in_python = model(inputs)
    in_vespa = vespa(
        runner_of(model).package,
        runner_of(model).encoder.fields(batch, list(runner_of(model).package.features)),
        batch.row_count,
        folder,
    )
    for name, expected in EXPECTED.items():
        np.testing.assert_allclose(in_python[name], expected, atol=1e-4)
        np.testing.assert_allclose(np.ravel(in_vespa[name]), expected, atol=1e-4)


def test_names_stay_text_in_what_the_commands_print(run, saved, tmp_path):
    tf2rank.convert(saved).save(tmp_path / "app")
    rows = tmp_path / "rows.jsonl"
    rows.write_text(json.dumps({name: values[0].tolist() for name, values in INPUTS.items()} | {"word": NAMES[0]}))
    for arguments in (
        ["inspect", saved],
        ["inspect", saved, "--json"],
        ["convert", saved, "-o", tmp_path / "other", "--query", "missing"],
        ["encode", tmp_path / "app", rows],
        ["score", tmp_path / "app", rows, "--json"],
    ):
        ending = run(*arguments)
        assert ending.is_clean and ending.status == 2 * ("missing" in arguments), ending.errors
        assert is_harmless(ending.output + ending.errors), arguments
    header, scores = csv.reader(io.StringIO(run("score", tmp_path / "app", rows).output, newline=""))
    assert len(header) == len(scores) == len(NAMES) and not any(name.startswith("=") for name in header)
    assert NAMES[3] in header  # a file gets the name as it is

    terminal = Terminal()
    write_scores(runner_of(tf2rank.load(tmp_path / "app", engine="numpy")), str(rows), terminal, [], False, None)
    assert is_harmless(terminal.getvalue()) and r"\x1b[2J" in terminal.getvalue()


def test_features_of_records_may_have_any_name(vespa, tmp_path):
    graph, count = Graph(), len(NAMES)
    keys, none, no_default = np.array([name.encode() for name in NAMES], object), np.array([], object), np.float32([])
    types = {"sparse_types": [], "ragged_value_types": [], "ragged_split_types": [], "Tdense": ["float32"] * count}
    records = graph.input("records", (-1,), "string")
    parsed = graph.add("ParseExampleV2", records, none, none, keys, none, *[no_default] * count, num_sparse=0, **types)
    shapes = graph.nodes[-1].attr.add(key="dense_shapes").value.list.shape
    for _ in NAMES:
        shapes.add().dim.add(size=1)
    terms = [graph.math("Mul", f"{parsed}:{number}", 2.0**number) for number in range(count)]
    graph.output(graph.math("AddN", *terms, N=count))
    model = tf2rank.convert(graph.save(tmp_path))

    rows = [{name: [float(name == chosen)] for name in NAMES} for chosen in NAMES]
    batch = runner_of(model).encoder.read_rows({"records": [serialize(row, "Example", {}) for row in rows]})
    in_vespa = vespa(
        runner_of(model).package, runner_of(model).encoder.fields(batch, list(runner_of(model).package.features)), count
    )
    assert np.ravel(in_vespa["y"]).tolist() == [2.0**number for number in range(count)]
