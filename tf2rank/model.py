"""The pipeline on one screen: SavedModel → Program → Vespa package → scores."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Literal

from tf2rank.errors import ConversionError, InputError
from tf2rank.ir.nodes import Side
from tf2rank.ir.tensor import Array
from tf2rank.options import Options
from tf2rank.vespa import Deployment, Package, build_package

if TYPE_CHECKING:
    from tf2rank.encoding.encoder import Encoder
    from tf2rank.importer import Imported
    from tf2rank.passes.gradient.inputs import InputGradients
    from tf2rank.runtime.scorer import Scorer
    from tf2rank.savedmodel import SavedModel
    from tf2rank.vespa.application.feeder import Feeder

FilePath = str | PathLike[str]
Engine = Literal["compiled", "numpy"]


class Model:
    """A converted model. It is its Vespa package: every score comes from the package's own text and constants."""

    def __init__(self, package: Package, engine: Engine = "compiled", threads: int = 1) -> None:
        if engine not in ("compiled", "numpy") or not hasattr(threads, "__index__") or threads < 1:
            raise ConversionError(
                f"the engine is 'compiled' or 'numpy', with 1 or more threads; not {engine!r}, {threads}"
            )
        self._package, self._engine, self._threads = package, engine, threads
        self._gradients: dict[str | None, InputGradients] = {}
        self._feeders: dict[Side, Feeder] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._package, self._engine, self._threads)

    @cached_property
    def _encoder(self) -> Encoder:
        from tf2rank.encoding.encoder import Encoder

        return Encoder(self._package.interface, self._package.program.precomputed)

    @cached_property
    def _scorer(self) -> Scorer:
        from tf2rank.runtime.scorer import Scorer

        return Scorer(self._package.program, self._encoder, self._engine, self._threads)

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """The signature's outputs for its inputs. A row is a query-document pair."""
        return self._scorer.outputs(inputs)

    def rank(self, query: Mapping[str, Any], documents: Mapping[str, Any]) -> Array:
        """A score for each of n documents, given one query without a batch axis."""
        return self._scorer.scores(query, documents)

    def gradient(self, inputs: Mapping[str, Any], of: str | None = None) -> dict[str, Array]:
        """The score's derivative for each float input, in that input's shape. `of` names another number, as "y[1]"."""
        from tf2rank.passes.gradient.inputs import InputGradients

        if not isinstance(of, str | None):
            raise InputError(f"of= takes an output and an index as text, such as 'y[1]', not {of!r}")
        if of not in self._gradients:
            self._gradients[of] = InputGradients(self._package.program, self._encoder, of)
        return self._gradients[of](inputs)

    def encode_documents(self, documents: Mapping[str, Any], ids: Iterable[object]) -> list[dict[str, Any]]:
        """A put for `vespa feed` for each document. The features are given as to `rank`."""
        feeder = self._feeder(Side.DOCUMENT)
        return feeder.documents(feeder.read(documents), ids)

    def encode_queries(self, queries: Mapping[str, Any]) -> list[dict[str, Any]]:
        """A request body for `vespa query` for each query. Each feature has one entry for each query."""
        feeder = self._feeder(Side.QUERY)
        return feeder.queries(feeder.read(queries))

    def _feeder(self, side: Side) -> Feeder:
        from tf2rank.vespa.application.feeder import Feeder

        if side not in self._feeders:
            self._feeders[side] = Feeder(self._package, self._encoder, side)
        return self._feeders[side]

    def save(self, folder: FilePath) -> None:
        """Write a Vespa application package. It appears whole or not at all, and replaces only one of our own."""
        self._package.save(folder)

    def save_into(self, application: FilePath, schema: str | None = None) -> list[str]:
        """Add the model to an application, changing none of its files. Returns the fields that its schema lacks."""
        return self._package.save_into(application, schema)


def convert(
    saved_model: FilePath,
    *,
    tags: Sequence[str] | None = None,
    signature: str | None = None,
    outputs: Sequence[str] | None = None,
    inputs: Sequence[str] | None = None,
    query: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    max_list_length: int | None = None,
    plugins: Sequence[FilePath] | None = None,
    score: str | None = None,
    precompute: bool = False,
    explain: bool = False,
    name: str = "model",
    bind: Mapping[str, str] | None = None,
    rerank_count: int | None = None,
    nearest_neighbor: bool = False,
    stateless: bool = False,
    json_constants: bool = False,
    log_features: bool = False,
) -> Model:
    """Convert a SavedModel. Each keyword is the option of `tf2rank convert` with that name; see docs/reference.md."""
    options = Options.of(**{key: value for key, value in locals().items() if key != "saved_model"})
    return Model(packaged(*imported(saved_model, options), options))


def imported(saved_model: FilePath, options: Options) -> tuple[SavedModel, Imported]:
    from tf2rank.importer import Request, import_model, plugins
    from tf2rank.savedmodel import open_saved_model

    saved = open_saved_model(fspath(saved_model), options.tags)
    request = Request(
        options.signature, options.outputs, options.inputs, options.query, options.shapes, options.max_list_length
    )
    with plugins.loaded(options.plugins):
        return saved, import_model(saved, request)


def packaged(
    saved: SavedModel, imported: Imported, options: Options, into: FilePath | None = None, schema: str | None = None
) -> Package:
    """With `into`, bindings take the types that their attributes have in that application."""
    from tf2rank.passes.preparation import prepare

    program, interface, search = prepare(imported.sealed, imported.interface, options)
    deployment = Deployment(options.name, options.bind, options.stateless, options.json_constants, options.rerank_count)
    deployment = replace(deployment, log_features=options.log_features)
    if search:
        deployment = replace(deployment, nearest_neighbor=(search.field, search.query), distance_metric=search.metric)
    if into is not None:
        from tf2rank.vespa.application.schemas import fitted_to

        deployment = fitted_to(deployment, into, schema)
    source = replace(options, tags=saved.tags, signature=imported.endpoints.signature)
    return build_package(program, interface, deployment, source.to_json())


def load(folder: FilePath, *, threads: int = 1, engine: Engine = "compiled", name: str | None = None) -> Model:
    """Open a package. `name` picks one of several models that were added to the same application."""
    from tf2rank.vespa.package.reader import read_package

    return Model(read_package(folder, name), engine, threads)
