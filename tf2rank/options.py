"""The options of a conversion. A package keeps them, so that `verify` knows what to run in TensorFlow."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from tf2rank.errors import ConversionError, InputError
from tf2rank.limits import DEFAULT_MAX_LIST_LENGTH

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_KINDS: dict[str, tuple[type, str]] = {
    "signature": (str, "'serving_default'"),
    "shapes": (Mapping, "{'x': [None, 9]}"),
    "constants": (Mapping, "{'is_training': False}"),
    "max_list_length": (int, "16"),
    "score": (str, "'y[1]'"),
    "name": (str, "'model'"),
    "bind": (Mapping, "{'x': 'attribute(price)'}"),
    "rerank_count": (int, "100"),
    "inherits": (str, "'base'"),
    "phase": (str, "'second'"),
    "first_phase": (str, "'bm25(title)'"),
}


class WrongArguments(ConversionError, TypeError):
    """An unknown keyword, or too many or too few arguments."""


def checking_arguments(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Makes a call that does not fit the signature an error of ours. Type checkers still see that signature."""

    @wraps(function)
    def checked(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        signature = inspect.signature(function)
        try:
            signature.bind(*arguments, **keywords)
        except TypeError as error:
            takes = ", ".join(name for name in signature.parameters if name != "self")
            raise WrongArguments(f"{function.__name__}: {error}; it takes {takes}") from None
        return function(*arguments, **keywords)

    return checked


def as_path(given: object, name: str) -> Path:
    if not isinstance(given, str | os.PathLike) or not isinstance(text := os.fspath(given), str) or "\0" in text:
        raise InputError(f"{name} must be a path, as a str or a Path; not {given!r:.60}")
    return Path(text)


@dataclass(frozen=True)
class Options:
    """The keywords of `tf2rank.convert`, which describes them."""

    tags: Sequence[str] | None = None
    signature: str | None = None
    outputs: Sequence[str] = ()
    inputs: Sequence[str] = ()
    query: Sequence[str] = ()
    shapes: Mapping[str, Sequence[int | None]] = field(default_factory=dict)
    max_list_length: int = DEFAULT_MAX_LIST_LENGTH
    plugins: Sequence[str] = ()
    constants: Mapping[str, Any] = field(default_factory=dict)

    score: str | None = None
    precompute: bool = False
    explain: bool = False
    label_fields: bool = False
    bfloat16: bool = False

    name: str = "model"
    bind: Mapping[str, str] = field(default_factory=dict)
    rerank_count: int | None = None
    nearest_neighbor: bool = False
    stateless: bool = False
    json_constants: bool = False
    log_features: bool = False
    bind_by_name: bool = False
    inherits: str | None = None
    phase: str | None = None
    first_phase: str | None = None
    cloud: bool = False

    @staticmethod
    def of(**keywords: Any) -> Options:
        """From a caller's keywords. None is the default, and one name or path may stand for a list of one."""
        given = {key: value for key, value in keywords.items() if value is not None}
        if unknown := sorted(given.keys() - {option.name for option in fields(Options)}):
            raise WrongArguments(f"there is no option {unknown[0]!r}")
        for key, (kind, example) in _KINDS.items():
            if key in given and not isinstance(given[key], kind):
                raise ConversionError(f"{key}= takes a value such as {example}, not {given[key]!r}")
        for key in (option.name for option in fields(Options) if option.default is False):
            if given.get(key, False) not in (True, False):
                raise ConversionError(f"{key}= takes True or False, not {given[key]!r:.60}")
        if not all(isinstance(name, str) for key in ("bind", "shapes", "constants") for name in given.get(key, {})):
            raise ConversionError("bind=, shapes= and constants= take the names of inputs, as text, for their keys")
        if not all(isinstance(text, str) for text in given.get("bind", {}).values()):
            raise ConversionError("bind= takes each expression as text, also a list: '[bm25(title), attribute(price)]'")
        for key in given.keys() & {"tags", "outputs", "inputs", "query", "plugins"}:
            items = [given[key]] if isinstance(given[key], str | os.PathLike) else given[key]
            items = list(items) if isinstance(items, Iterable) else [items]
            if not all(isinstance(item, str | os.PathLike) for item in items):
                raise ConversionError(f"{key}= takes a name or a list of names, not {given[key]!r:.60}")
            given[key] = tuple(map(os.fspath, items))
        if "shapes" in given:
            given["shapes"] = {name: _sizes(name, shape) for name, shape in given["shapes"].items()}
        if "constants" in given:
            given["constants"] = {name: _as_json(name, value) for name, value in given["constants"].items()}
        options = Options(**given)
        if options.max_list_length < 1:
            raise ConversionError(f"the longest list must have at least 1 item, not {options.max_list_length}")
        return options

    def to_json(self) -> dict[str, Any]:
        """Without the plugins: a package is data, and never names code to run."""
        return {key: value for key, value in asdict(self).items() if key != "plugins"}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> Options:
        known = {option.name for option in fields(Options)} - {"plugins"}
        try:
            return Options.of(**{key: value for key, value in stored.items() if key in known})
        except (TypeError, AttributeError, ConversionError) as error:
            raise ConversionError("the options in tf2rank.json are damaged; convert the model again") from error


def _as_json(name: str, value: Any) -> Any:
    """A number, a truth value, a string, or nested lists or an array of them."""
    value = value.numpy() if hasattr(value, "numpy") else value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [_as_json(name, item) for item in value]
    if not isinstance(value, bool | int | float | str | bytes):
        raise ConversionError(f"the constant {name!r} must be a number, a string or an array, not {value!r:.60}")
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def _sizes(name: str, shape: Sequence[Any]) -> tuple[int | None, ...]:
    try:
        return tuple(None if size is None else size.__index__() for size in shape)
    except (AttributeError, TypeError):
        raise ConversionError(
            f"the shape of {name!r} must be a list of whole numbers and None, not {shape!r}"
        ) from None
