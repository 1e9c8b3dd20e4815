"""Real exports against the answers that TensorFlow gave with the ops' own kernels."""

import numpy as np
import pytest

import tf2rank
from tests.recorded import Case, cases
from tf2rank.encoding.encoder import Encoder
from tf2rank.ir.nodes import If
from tf2rank.ir.walk import postorder
from tf2rank.model import runner_of
from tf2rank.vespa.package.reader import read_package


@pytest.fixture(scope="module", params=cases("trees"), ids=str)
def converted(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("forest") / "app"
    tf2rank.convert(request.param.saved, **request.param.options).save(folder)
    return request.param, folder


def assert_agree(outputs, case):
    assert set(outputs) == set(case.expected)
    for name, expected in case.expected.items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(outputs[name], expected, 1e-5, 1e-6, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(outputs[name], expected, err_msg=name, strict=True)


@pytest.mark.parametrize("engine", ["numpy", "compiled"])
def test_agrees(converted, engine):
    case, folder = converted
    assert_agree(tf2rank.load(folder, engine=engine)(case.inputs), case)


def test_agrees_in_vespa(converted, vespa):
    case, folder = converted
    package = read_package(folder, None)
    encoder = Encoder(package.interface, package.program.precomputed)
    batch = encoder.read(case.inputs)
    fields = encoder.fields(batch, [field.name for field in package.interface.fields])
    assert_agree(encoder.outputs(batch, vespa(package, fields, batch.row_count, folder)), case)


def test_a_forks_probability_is_the_share_of_training_rows_that_took_its_first_branch():
    import ydf

    case = Case("tf1_cart")
    root = ydf.load_model(str(case.saved / "assets")).get_tree(0).root
    forks = [
        node
        for node in postorder(runner_of(tf2rank.convert(case.saved)).package.program.roots())
        if isinstance(node, If)
    ]
    assert forks[-1].probability == pytest.approx(root.neg_child.value.num_examples / root.value.num_examples, abs=1e-4)
