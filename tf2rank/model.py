"""The pipeline on one screen: SavedModel → Program → Vespa package → scores."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from tf2rank.errors import InputError
from tf2rank.ir.nodes import Side
from tf2rank.ir.tensor import Array
from tf2rank.options import Options, as_path, checking_arguments
from tf2rank.runner import Engine, Runner
from tf2rank.vespa import Deployment, Package, build_package
from tf2rank.vespa.package.naming import by_field, with_named_bindings

if TYPE_CHECKING:
    from tf2rank.encoding.interface import Interface
    from tf2rank.explanation import Explanation
    from tf2rank.importer import Imported
    from tf2rank.passes.gradient.inputs import InputGradients
    from tf2rank.ports import Input, Output
    from tf2rank.savedmodel import SavedModel

FilePath = str | PathLike[str]
Table: TypeAlias = Mapping[str, Any] | Any  # a dict of columns, a DataFrame or an Arrow table

_PORTS_SHOWN = 12


class Model:
    """A converted model. It is its Vespa package: every score comes from the package's own text and constants."""

    def __init__(self, package: Package, engine: Engine = "compiled", threads: int = 1, strict: bool = False) -> None:
        if not isinstance(package, Package):
            raise InputError(f"a Model comes from tf2rank.convert or tf2rank.load, not from {package!r:.60}")
        self._package, self._runner = package, Runner(package, engine, threads)
        self._gradients: dict[str | None, InputGradients] = {}
        self._added: Package | None = None  # as it was added to an application, whose documents it then feeds
        self._strict = strict  # whether a warning stops it from being saved

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (self._package, self._runner.engine, self._runner.threads, self._strict)
        return Model, arguments, {"_added": self._added}

    def __repr__(self) -> str:
        groups = {side: [one for one in self.inputs.values() if one.side == side] for side in ("query", "document")}
        parts = [
            f"{label} ({_some(ports)})"
            for label, ports in (*groups.items(), ("outputs", self.outputs.values()))
            if ports
        ]
        return f"<tf2rank.Model {self._package.name!r}: {', '.join(parts)}>"

    @property
    def inputs(self) -> dict[str, Input]:
        """The features that the model reads, by name: what `rank` and `encode_documents` take."""
        from tf2rank.ports import inputs_of

        return inputs_of(self._package.interface)

    @property
    def outputs(self) -> dict[str, Output]:
        """What a call returns, by name."""
        from tf2rank.ports import outputs_of

        return outputs_of(self._package.interface)

    def __call__(self, inputs: Table) -> dict[str, Array]:
        """The signature's outputs for its inputs. A row is a query-document pair."""
        return self._runner.scorer.outputs(inputs)

    def rank(self, query: Mapping[str, Any], documents: Table) -> Array:
        """A score for each of n documents, given one query without a batch axis."""
        return self._runner.scorer.scores(query, documents)

    def gradient(self, inputs: Table, of: str | None = None) -> dict[str, Array]:
        """The score's derivative for each float input, in that input's shape. `of` names another number, as "y[1]"."""
        from tf2rank.passes.gradient.inputs import InputGradients

        if not isinstance(of, str | None):
            raise InputError(f"of= takes an output and an index as text, such as 'y[1]', not {of!r}")
        if of not in self._gradients:
            self._gradients[of] = InputGradients(self._package.program, self._runner.encoder, of)
        return self._gradients[of](inputs)

    def explain(
        self, rows: Table, method: str = "gradient", baseline: Table | None = None, of: str | None = None
    ) -> Explanation:
        """What each feature added to each row's score. See `tf2rank.explanation.explain`."""
        from tf2rank.explanation.explainer import Explaining

        return Explaining(self._runner, method, baseline, of)(rows)

    def encode_documents(
        self,
        documents: Table,
        ids: Iterable[object],
        *,
        put: bool = False,
        update: bool = False,
        namespace: str | None = None,
        format: Literal["vespa", "pyvespa"] = "vespa",
    ) -> list[dict[str, Any]]:
        """An operation for `vespa feed` for each document. The features are given as to `rank`.

        They are partial updates if the model was added to an application, and otherwise puts. With
        `format="pyvespa"` they are what its `feed_iterable` takes; docs/reference.md has the call.
        """
        from tf2rank.vespa.application.pyvespa import for_pyvespa

        if format not in ("vespa", "pyvespa"):
            raise InputError(f"format= is 'vespa' or 'pyvespa', not {format!r:.60}")
        if put not in (True, False, None) or update not in (True, False, None):
            raise InputError(f"put= and update= take True or False, not {put!r:.60} and {update!r:.60}")
        feeder = self._runner.feeder(Side.DOCUMENT, self._added)
        feed = feeder.feed(put, update, namespace)
        operations = feeder.documents(feed, documents, ids)
        _warn(feed.warnings)
        schema = (self._added or self._package).options.schema
        return for_pyvespa(operations, schema, namespace or schema) if format == "pyvespa" else operations

    def encode_queries(self, queries: Table) -> list[dict[str, Any]]:
        """A request body for `vespa query` for each query. Each feature has one entry for each query."""
        feeder = self._runner.feeder(Side.QUERY, self._added)
        return feeder.queries(feeder.read(queries))

    def save(self, folder: FilePath) -> None:
        """Write a Vespa application package. It appears whole or not at all, and replaces only one of our own."""
        from tf2rank.vespa.package.saving import save

        _warn(save(self._package, as_path(folder, "the folder"), self._strict).warnings)

    def save_into(self, application: FilePath, schema: str | None = None) -> list[str]:
        """Add the model to an application, changing none of its files. Returns the fields that its schema lacks."""
        from tf2rank.vespa.application.into import save_into

        if not isinstance(schema, str | None):
            raise InputError(f"schema= takes a schema's name, not {schema!r:.60}")
        saved = save_into(self._package, as_path(application, "the application"), schema, self._strict)
        self._added = saved.package
        _warn(saved.warnings)
        return saved.lacking


def runner_of(model: Model) -> Runner:
    """For those of our functions that take a Model from the user."""
    return model._runner


def _some(ports: Iterable[object]) -> str:
    texts = [text if text.isprintable() else ascii(text) for text in map(str, ports)]
    more = [f"and {len(texts) - _PORTS_SHOWN} more"] if len(texts) > _PORTS_SHOWN else []
    return ", ".join([*texts[:_PORTS_SHOWN], *more])


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)


@checking_arguments
def convert(
    saved_model: FilePath | Any,
    *,
    tags: Sequence[str] | None = None,
    signature: str | None = None,
    outputs: Sequence[str] | None = None,
    inputs: Sequence[str] | None = None,
    query: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    constants: Mapping[str, Any] | None = None,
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
    bind_by_name: bool = False,
    inherits: str | None = None,
    phase: Literal["first", "second", "global"] | None = None,
    first_phase: str | None = None,
    cloud: bool = False,
    label_fields: bool = False,
    bfloat16: bool = False,
    strict: bool = False,
) -> Model:
    """Convert a SavedModel, a Keras model or a tf.Module.

    Each keyword is the option of `tf2rank convert` with that name; see docs/reference.md.
    """
    options = Options.of(**{key: value for key, value in locals().items() if key not in ("saved_model", "strict")})
    from tf2rank.savedmodel.in_memory import on_disk

    with on_disk(saved_model) as folder:
        saved, result = imported(folder, options)
        # The bindings are checked when the model is saved, since only then is it known what types they have.
        package = _built(saved, result, options, _deployment(options, result.interface))
    if strict:
        from tf2rank.vespa.package.staging import refuse_warnings
        from tf2rank.vespa.package.warnings import package_warnings

        refuse_warnings([*package_warnings(package), *package.slow_forms])
    return Model(package, strict=strict)


def imported(saved_model: FilePath, options: Options) -> tuple[SavedModel, Imported]:
    from tf2rank.importer import Request, import_model
    from tf2rank.importer.tensorflow import plugins
    from tf2rank.savedmodel import open_saved_model

    saved = open_saved_model(fspath(saved_model), options.tags)
    with plugins.loaded(options.plugins):
        return saved, import_model(saved, Request.of(options))


def packaged(
    saved: SavedModel, imported: Imported, options: Options, into: FilePath | None = None, schema: str | None = None
) -> Package:
    """With `into`, bindings take the types that they have in that application."""
    deployment = _deployment(options, imported.interface)
    if into is not None and not options.stateless:
        from tf2rank.vespa.application.fitting import Host
        from tf2rank.vespa.package.writer import reading
        from tf2rank.vespa.schema import Application

        with reading(Path(into)):
            deployment = Host(Application(Path(into)), schema, deployment).deployment(imported.interface)
    package = _built(saved, imported, options, deployment)
    if into is not None or options.inherits is None:
        package.require_bindings()
    return package


def repackaged(saved: SavedModel, imported: Imported, package: Package) -> Package:
    """A new conversion with the package's options, and with the names and types that its application gave it."""
    options, stored = Options.from_json(package.source), package.options
    asked = _deployment(options, imported.interface).as_asked()
    found = {name: text for name, text in stored.bindings.items() if name in (*stored.named, *stored.adapted)}
    return _built(saved, imported, options, replace(stored, bindings={**asked.bindings, **found}))


def _deployment(options: Options, interface: Interface) -> Deployment:
    shared = {
        key: value for key, value in vars(options).items() if hasattr(Deployment, key) and key != "nearest_neighbor"
    }
    return with_named_bindings(Deployment(bindings=by_field(options.bind, interface), **shared), interface)


def _built(saved: SavedModel, imported: Imported, options: Options, deployment: Deployment) -> Package:
    from tf2rank.passes.preparation import prepare
    from tf2rank.passes.slow_forms import require_room
    from tf2rank.savedmodel.fingerprint import fingerprint

    live = {name: text for name, text in deployment.bindings.items() if name not in deployment.adapted}
    program, interface, search = prepare(imported.sealed, imported.interface, replace(options, bind=live))
    if search:
        deployment = replace(deployment, nearest_neighbor=(search.field, search.query), distance_metric=search.metric)
    source = replace(options, tags=saved.tags, signature=imported.endpoints.signature).to_json()
    package = build_package(program, interface, deployment, {**source, "fingerprint": fingerprint(saved)})
    require_room(package.cost)
    return package


@checking_arguments
def load(folder: FilePath, *, threads: int = 1, engine: Engine = "compiled", name: str | None = None) -> Model:
    """Open a package. `name` picks one of several models that were added to the same application."""
    from tf2rank.vespa.package.reader import read_package

    if not isinstance(name, str | None):
        raise InputError(f"name= takes a model's name, not {name!r:.60}")
    return Model(read_package(as_path(folder, "the package"), name), engine, threads)
