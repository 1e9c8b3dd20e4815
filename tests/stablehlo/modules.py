"""Sound modules to damage, for the tests and the fuzzer."""

import shutil
from functools import cache

from tensorflow.core.protobuf import saved_model_pb2

import tf2rank
from scripts.fuzz.support import rewrite
from tests.stablehlo.cases import control, indexing, movement, products, reductions, spelled
from tests.stablehlo.harness import JaxTrial, in_version

_CASES = [
    control.branches_for_the_query,
    control.a_loop_over_the_first_items,
    indexing.each_row_reads_its_own,
    indexing.scatters_to_known_places,
    movement.with_a_fixed_batch,
    products.groups_of_images,
    reductions.pooling,
    reductions.sorts_by_several_keys,
    spelled.tuples_maps_and_ifs,
]
NAMES = [case.name for case in _CASES]


@cache
def _trial(name):
    return JaxTrial(_CASES[NAMES.index(name)], rewrite=in_version("1.15.0", with_locations=False))


def converter(name, folder):
    """The module, and a function that converts its model with other bytes in the module's place."""
    shutil.copytree(_trial(name).saved, folder, dirs_exist_ok=True)
    model = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    (node,) = (node for node in model.meta_graphs[0].graph_def.node if node.op == "XlaCallModule")

    def convert(data):
        node.attr["module"].s = data
        rewrite(folder / "saved_model.pb", model.SerializeToString())
        tf2rank.convert(folder)

    return _trial(name).module, convert
