"""Compiles TensorFlow SavedModels to Vespa ranking expressions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tf2rank.errors import Error

if TYPE_CHECKING:
    from tf2rank.agreement.verification import verify
    from tf2rank.ir.tensor import Tensor
    from tf2rank.model import Model, convert, load
    from tf2rank.vespa.expression.parser import evaluate

__all__ = ["Error", "Model", "Tensor", "convert", "evaluate", "load", "verify"]

_MODULES = {
    "Model": "model",
    "Tensor": "ir.tensor",
    "convert": "model",
    "evaluate": "vespa.expression.parser",
    "load": "model",
    "verify": "agreement.verification",
}


def __getattr__(name: str) -> Any:
    """Each name is imported on first use, so that a command starts with only what it needs."""
    if name in ("explanation", "plugin"):
        return import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
