"""Vespa's Java code recurses on the total nesting of a model, with the stack that its servers have."""

import numpy as np
import pytest

from tests.vespa.models import package_of, tensor_input
from tf2rank.agreement.vespa_engine import VespaRefusal
from tf2rank.agreement.vespa_engine.stacks import stack_sizes
from tf2rank.ir.nodes import Call, Input, Reduce
from tf2rank.ir.program import Program
from tf2rank.ir.types import SCALAR
from tf2rank.vespa.package.warnings import package_warnings

X = np.float64([0.3, -1.2])


def scored(node):
    return Program({"y": node}, score=node)


def sines(count):
    state = Input("x", SCALAR)
    for _ in range(count):
        state = Call("sin", state)
    return scored(state)


def gated(steps, function, state):
    """As in an LSTM, each state is reached both through a deep gate, which comes first, and directly."""
    for _ in range(steps):
        gate = state
        for _ in range(8):
            gate = function(gate)
        state = gate * state
    return state


@pytest.mark.parametrize(("stateless", "remedy"), [(False, "VESPA_CONFIGSERVER_JVMARGS=-Xss"), (True, "<jvm options")])
def test_what_overflows_a_server_is_warned_of_and_refused(vespa, stateless, remedy):
    package = package_of(sines(15000), stateless=stateless)
    assert [warning for warning in package_warnings(package) if remedy in warning]
    with pytest.raises(VespaRefusal, match=r"StackOverflowError.*-Xss4m"):
        vespa(package, {"x": X}, 2)


def test_the_setting_that_the_warning_names_is_enough(vespa, monkeypatch):
    package, expected = package_of(sines(4000)), X
    (warning,) = package_warnings(package)
    monkeypatch.setenv(*next(word for word in warning.split() if "=" in word).split("="))
    for _ in range(4000):
        expected = np.sin(expected)
    np.testing.assert_allclose(vespa(package, {"x": X}, 2)["y"], expected, rtol=1e-12)


def test_operands_are_ordered_so_that_a_long_recurrence_deploys(vespa):
    state = gated(240, lambda node: Call("cos", node), tensor_input("x", "tensor(d0[2])"))
    package = package_of(scored(Reduce(state, "sum", ["d0"])))
    assert package.listing.nesting < 600  # in the model's own order it is 2,400
    np.testing.assert_allclose(vespa(package, {"x": X[None]}, 1)["y"], gated(240, np.cos, X).sum(), rtol=1e-12)


def test_stacks_are_raised_as_vespa_reads_them(tmp_path, monkeypatch):
    monkeypatch.delenv("VESPA_CONFIGSERVER_JVMARGS", raising=False)
    (tmp_path / "services.xml").write_text('<!-- <jvm options="-Xss9m"/> -->')
    assert stack_sizes(tmp_path) == {"config server": 2**20, "container": 2**19}
    monkeypatch.setenv("VESPA_CONFIGSERVER_JVMARGS", "-Xmx2g -Xss4M")
    (tmp_path / "services.xml").write_text('<nodes><jvm options="-XX:ThreadStackSize=2048"/></nodes>')
    assert stack_sizes(tmp_path) == {"config server": 2**22, "container": 2**21}
