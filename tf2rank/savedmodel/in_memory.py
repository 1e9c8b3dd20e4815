"""A Keras model or a tf.Module as a SavedModel. TensorFlow is never imported here: whoever holds one has done that."""

import contextlib
import io
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tf2rank.errors import SavedModelError

_DEFAULT = "serving_default"


@contextlib.contextmanager
def on_disk(model: Any) -> Iterator[Path]:
    """A path as it is; for a model, a folder that it is exported to for the while."""
    if isinstance(model, str | os.PathLike):
        yield Path(model)
        return
    if not (_is(model, "keras", "Model") or _is(model, "tensorflow", "Module") or hasattr(model, "signatures")):
        raise SavedModelError(f"the model must be a SavedModel's path, a Keras model or a tf.Module; not {model!r:.60}")
    with tempfile.TemporaryDirectory(prefix="tf2rank-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, type(model).__name__)
        try:
            with contextlib.redirect_stdout(io.StringIO()):  # Keras lists the endpoints
                _export(model, str(folder))
        except SavedModelError:
            raise
        except Exception as error:  # tracing runs the user's own code
            raise SavedModelError(
                f"TensorFlow cannot export {described(model)}: {error}\n"
                "Call it once on a batch, or export it yourself and pass that folder."
            ) from error
        yield folder


def described(model: Any) -> str:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else f"the {type(model).__name__} in memory"


def _is(model: Any, module: str, name: str) -> bool:
    return isinstance(model, getattr(sys.modules.get(module), name, ()))


def _export(model: Any, folder: str) -> None:
    if _is(model, "keras", "Model") and hasattr(sys.modules["keras"], "ops"):  # Keras 3
        model.export(folder)
    elif _is(model, "tf_keras", "Model") or _is(model, "keras", "Model") or getattr(model, "signatures", None):
        sys.modules["tensorflow"].saved_model.save(model, folder)
    else:
        sys.modules["tensorflow"].saved_model.save(model, folder, signatures=_signatures(model))


def _signatures(module: Any) -> dict[str, Any]:
    """Each tf.function whose inputs are known, under its name. `__call__` is the default."""
    kinds = sys.modules["tensorflow"].types.experimental
    found = {}
    for name in dir(module):
        if isinstance(getattr(type(module), name, None), property):
            continue
        function = getattr(module, name, None)
        if isinstance(function, kinds.ConcreteFunction):
            found[name] = function
        elif isinstance(function, kinds.PolymorphicFunction) and function.input_signature is not None:
            found[name] = function.get_concrete_function()
    if not found:
        raise SavedModelError(
            f"{described(module)} has no tf.function with an input_signature, so its inputs are unknown; add one, "
            "such as @tf.function(input_signature=[tf.TensorSpec([None, 8])])"
        )
    return {_DEFAULT if name == "__call__" or len(found) == 1 else name: function for name, function in found.items()}
