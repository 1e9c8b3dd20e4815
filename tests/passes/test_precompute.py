import numpy as np
import pytest

from tests.passes.architectures import Layers
from tests.passes.programs import interface_of
from tf2rank.encoding.encoder import Encoder
from tf2rank.evaluator import evaluate_rows
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Reduce
from tf2rank.ir.program import Program
from tf2rank.passes import optimise
from tf2rank.passes.cost import work
from tf2rank.passes.precompute import precompute
from tf2rank.passes.retrieval import retrieval
from tf2rank.vespa import Deployment, build_package
from tf2rank.vespa.package.reader import read_package
from tf2rank.vespa.package.saving import save


def precomputed(score, **more):
    return precompute(optimise(Program({"y": score}, score=score, **more)), interface_of(score))


def fields_of(program, interface, inputs):
    encoder = Encoder(interface, program.precomputed)
    return encoder.fields(encoder.read_rows(inputs), [field.name for field in interface.fields])


def test_a_document_tower_leaves_vespa_and_its_check_still_works(tmp_path):
    layers = Layers()
    score = layers.two_towers()
    item = layers.input("item", 64)
    program, interface = precomputed(score, checks={"negative": Reduce(item, "sum") > 0})
    assert work(program).per_document == 64

    save(build_package(program, interface, Deployment(), {}), tmp_path / "app")
    package = read_package(tmp_path / "app")
    assert list(package.field_declarations) == ["precomputed"]
    assert not any("attribute(item)" in path.read_text() for path in (tmp_path / "app/schemas").rglob("*.*"))
    fields = fields_of(package.program, package.interface, layers.inputs)
    found, check = evaluate_rows([package.program.score, package.program.checks["negative"]], fields)
    np.testing.assert_allclose(found, evaluate_rows([score], layers.inputs)[0], rtol=1e-5)
    np.testing.assert_array_equal(check, layers.inputs["item"].sum(axis=1) > 0)


def test_a_cheap_part_is_stored_only_to_be_searched():
    user, item = Layers().pair(64)
    assert precomputed(Reduce(user * Call("relu", item), "max"))[0].precomputed == {}
    assert retrieval(precomputed(dot(user, Call("relu", item)))[0]).field == "precomputed"


def dot(left, right):
    return Reduce(left * right, "sum")


def norm(x):
    return Call("sqrt", dot(x, x))


def unit(x):
    return x * (1 / Call("sqrt", build.call("max", dot(x, x), 1e-12)))


@pytest.mark.parametrize("has_towers", [False, True])
@pytest.mark.parametrize(
    "score_of",
    [
        dot,
        lambda user, item: Call("sigmoid", dot(user, item) * -2 + 1),
        lambda user, item: 1 - dot(item, user) / 3,
        lambda user, item: dot(user, item) / (norm(user) * norm(item)),
        lambda user, item: Call("exp", dot(unit(user), unit(item))),
    ],
)
def test_retrieval_orders_documents_as_the_score_does(score_of, has_towers):
    layers = Layers()
    score = score_of(*(layers.tower(side, 32, 16) if has_towers else side for side in layers.pair(16)))
    inputs = layers.inputs | {"user": layers.inputs["user"][:1].repeat(8, axis=0)}
    program, interface = precomputed(score)
    field, query, metric = retrieval(program)

    fields = fields_of(program, interface, inputs)
    closeness = fields[field] @ evaluate_rows([query], fields)[0][0]
    closeness /= np.linalg.norm(fields[field], axis=1) if metric == "angular" else 1
    assert np.argsort(closeness).tolist() == np.argsort(evaluate_rows([score], inputs)[0]).tolist()


@pytest.mark.parametrize(
    "score_of",
    [
        lambda user, item: Call("sin", dot(user, item)),
        lambda user, item: dot(user, item) * Reduce(user, "sum"),
        lambda user, item: dot(user, item) + Reduce(item, "sum"),
        lambda user, item: dot(user, item) / dot(item, item),
        lambda user, item: (dot(user, item) + 1) / norm(item),
        lambda user, item: dot(user, Call("relu", item)),
    ],
)
def test_other_scores_offer_no_retrieval(score_of):
    assert retrieval(optimise(Program({}, score=score_of(*Layers().pair(4))))) is None
