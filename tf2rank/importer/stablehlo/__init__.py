"""The second importer: StableHLO, which is what a SavedModel exported from JAX holds in its XlaCallModule node.

bytecode/ → module → tracing → terms → evaluation, with idioms and ops/ → the values of the HIR
"""

from tf2rank.importer.stablehlo.calling import call_module
from tf2rank.importer.stablehlo.evaluation import CountedLoop, Host

__all__ = ["CountedLoop", "Host", "call_module"]
