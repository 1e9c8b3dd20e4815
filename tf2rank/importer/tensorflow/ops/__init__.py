"""The meaning of each TensorFlow op, one file a family. Importing a family fills the registry.

Importing them all would be a sixth of the time that it takes to convert a plain network. So only the basic families
are imported here, and the rest when a model first needs any of them.
"""

from importlib import import_module

from tf2rank.importer.tensorflow.ops import (  # noqa: F401
    activations,
    arithmetic,
    calls,
    casts,
    layout,
    products,
    state,
)
from tf2rank.importer.tensorflow.registry import CONTROL_LOWERINGS, LOWERINGS, SPECIAL_LOWERINGS

_BASIC = frozenset({*LOWERINGS, *CONTROL_LOWERINGS})


def load(op_type: str | None = None) -> None:
    """Make sure that this op's lowerings are registered; without one, that all are."""
    if op_type not in _BASIC:
        import_module(f"{__name__}.{'xla' if op_type == 'XlaCallModule' else 'extended'}")


def supported_ops() -> list[str]:
    load()
    return sorted({*LOWERINGS, *SPECIAL_LOWERINGS, *CONTROL_LOWERINGS})
