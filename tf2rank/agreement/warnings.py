"""What a verification notices that is no disagreement. In strict mode, each of these fails it."""

from collections.abc import Iterable, Iterator, Sequence

from tf2rank.agreement.changes import changed_constants, computes_otherwise, is_same
from tf2rank.agreement.findings import HiddenNans, OutputAgreement, row_text
from tf2rank.agreement.subject import Subject
from tf2rank.vespa.package.manifest import choose_manifest, inside
from tf2rank.vespa.package.writer import digest_of

_UNSHOWN = "no row was found that shows it, but the package has"


def about_outputs(outputs: Sequence[OutputAgreement], gradients: Sequence[OutputAgreement]) -> Iterator[str]:
    if constant := [output.name for output in outputs if output.cells and not output.varies]:
        everything = len(constant) == len(outputs)
        what = "the outputs do not vary" if everything else f"some outputs do not vary ({', '.join(constant)})"
        yield f"{what} from row to row, so these rows show little about them. Give varied rows with --inputs."
    if gradients and not any(gradient.varies for gradient in gradients):
        yield "the gradients are 0 in every row, which shows little. Give other rows, or another --score."
    for output in (output for output in outputs if output.nan_cells and output.agrees):
        yield (
            f"{output.name} is NaN in {output.nan_cells:,} of {output.cells:,} cells on both sides, first in row "
            f"{output.first_nan_row}; Vespa ranks such a score last."
        )
    for output in (output for output in (*outputs, *gradients) if output.unstable_cells):
        yield (
            f"in {output.unstable_cells:,} of {output.cells:,} cells of {output.name}, TensorFlow's own answer is "
            "mostly rounding error, so they decide nothing. Look for a difference of nearly equal values."
        )


def about_hidden_nans(hidden: HiddenNans) -> Iterator[str]:
    if hidden.cells:
        yield (
            f"the model computes NaN in {hidden.cells:,} cells, and so will Vespa, but TensorFlow's fused kernels turn "
            f"that into a number. The first is in row {hidden.first_row}: {row_text(hidden.inputs)}. Those rows were "
            "compared with the graph as written. Look for a 0 / 0, such as the mean of an empty list, and use "
            "tf.math.divide_no_nan."
        )


def about_undefined_rows(reasons: Iterable[str]) -> Iterator[str]:
    for reason in reasons:
        yield f"some drawn rows were left out, as the package refuses them; Vespa would give them a score. In {reason}."


def about_changes(subject: Subject) -> Iterator[str]:
    """Those that no row has shown. Another release may rightly write other text, and other constants with it."""
    package, fresh, folder = subject.package, subject.fresh, subject.folder
    if fresh is None or is_same(package, fresh):
        return
    if package.functions == fresh.functions:
        if changed := changed_constants(package, fresh):
            yield f"{_UNSHOWN} other weights than the SavedModel, in {', '.join(changed[:5])}. Convert again."
    elif folder.is_dir() and computes_otherwise(package, fresh):
        digests = choose_manifest(
            folder, f"{'models' if package.options.stateless else package.schema}/{package.name}"
        ).digests
        texts = [path for path in digests if path.endswith((".profile", ".expression", ".model"))]
        if edited := [path for path in texts if digest_of(inside(folder, path)) != digests[path]]:
            yield f"{_UNSHOWN} an expression that was edited, in {', '.join(edited[:5])}. Convert again."
