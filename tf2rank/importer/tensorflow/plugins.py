"""Users' own lowerings: where they come from, how long they last, and what their errors look like.

Nothing is ever looked for in a model's folder. A file runs only because the user names it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from tf2rank.errors import ConversionError, Error, ExpressionError, SetupError
from tf2rank.hir.refusal import Refusal, Undecidable
from tf2rank.hir.values import Value

ENTRY_POINT_GROUP = "tf2rank.plugins"

Function: TypeAlias = Callable[[Any], Any]
Table: TypeAlias = dict[str, Function]

_MODULE_NAME = "tf2rank_plugin_file"

_of_program: Table = {}  # registered by the calling program itself
_of_conversion: ContextVar[Table | None] = ContextVar("plugins of this conversion", default=None)
_being_loaded: ContextVar[Table] = ContextVar("plugin being loaded", default=_of_program)

# Python runs a module only once, so what a plugin file or an entry point registers by importing one is remembered.
_imported_by: dict[str, Table] = {}


def register(op_type: str, function: Function) -> None:
    _being_loaded.get()[op_type] = function


@contextmanager
def _holding(variable: ContextVar[Any], table: Table) -> Iterator[Table]:
    token = variable.set(table)
    try:
        yield table
    finally:
        variable.reset(token)


@contextmanager
def loaded(paths: Iterable[str | PathLike[str]] | str | PathLike[str] | None) -> Iterator[None]:
    """Run the files, and use what they register until the block ends. A later file wins."""
    table = dict(_of_conversion.get() or {})
    for path in [paths] if isinstance(paths, str | PathLike) else paths or ():
        table.update(_run_file(Path(path)))
    with _holding(_of_conversion, table):
        yield


def _run_file(path: Path) -> Table:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise ConversionError(f"cannot read the plugin {path}: {error.strerror}. Name a Python file.") from None
    module = sys.modules[_MODULE_NAME] = ModuleType(_MODULE_NAME)
    module.__file__ = str(path)
    imported = _imported_by.setdefault(str(path.resolve()), {})
    with _holding(_being_loaded, dict(imported)) as table:
        try:
            exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            raise ConversionError(f"the plugin {_described(error, str(path))}") from error
        finally:
            sys.modules.pop(_MODULE_NAME, None)
            imported.update({op: f for op, f in table.items() if getattr(f, "__module__", "") != _MODULE_NAME})
    if not table:
        raise ConversionError(f"the plugin {path} registers no op. Put @tf2rank.plugin.lowers(...) on its functions.")
    return table


def given(op_type: str) -> Function | None:
    """What the user has passed or registered for the op. It goes before a built-in lowering."""
    return (_of_conversion.get() or _of_program).get(op_type) or _of_program.get(op_type)


def installed(op_type: str, model_folder: Path) -> Function | None:
    """What an installed package offers for the op. Looking is slow, so ask only for ops that are otherwise unknown."""
    return _from_entry_points(model_folder.resolve(), tuple(sys.path)).get(op_type) or _of_program.get(op_type)


@cache
def _from_entry_points(model_folder: Path, search_path: tuple[str, ...]) -> Table:
    from importlib.metadata import distributions

    # The current directory is often on the search path, and may be the model's.
    trusted = [entry for entry in search_path if not Path(entry).resolve().is_relative_to(model_folder)]
    points = [p for found in distributions(path=trusted) for p in found.entry_points.select(group=ENTRY_POINT_GROUP)]
    table: Table = {}
    for point in sorted(points, key=lambda point: (point.name, point.value)):
        with _holding(_being_loaded, _imported_by.setdefault(point.module, {})) as registered:
            try:
                point.load()
            except (Exception, SystemExit) as error:
                raise SetupError(f"the installed plugin {point.name!r}: {_described(error, point.module)}") from error
        table.update(registered)
    return table


def call(function: Function, op: object) -> list[Value]:
    """Run a plugin's lowering. A mistake in it becomes the node's problem."""
    file = getattr(getattr(function, "__code__", None), "co_filename", repr(function))
    try:
        result = function(op)
    except ExpressionError as error:
        raise Refusal(f"its plugin {_described(error, file)}") from error
    except (Error, Undecidable):
        raise
    except (Exception, SystemExit) as error:
        raise Refusal(f"its plugin {_described(error, file)}") from error
    outputs = list(result) if isinstance(result, list | tuple) else [result]
    if not all(isinstance(output, Value) for output in outputs):
        raise Refusal(
            f"its plugin {file} returns {type(result).__name__}. Return a tensor for each output of the op; "
            "tf2rank.plugin.constant makes one from numbers."
        )
    return outputs


def _described(error: BaseException, file: str) -> str:
    """The error, at the last line that it passed in the file, or else where it was raised."""
    from traceback import extract_tb

    frames = [frame for frame in extract_tb(error.__traceback__)[1:] if "importlib" not in frame.filename]
    frames = [frame for frame in frames if frame.filename == file] or frames
    if isinstance(error, SyntaxError) and error.lineno:
        place, message = f"{error.filename}, line {error.lineno},", error.msg
    else:
        place, message = f"{frames[-1].filename}, line {frames[-1].lineno}," if frames else file, str(error)
    return f"{place} raises {type(error).__name__}: {message.rstrip('.')}. Correct it, or leave it out."
