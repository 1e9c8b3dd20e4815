"""Every error that input can cause. A message names the file or node, the cause and a remedy."""


class Error(Exception):
    """Base of every error that a model, a package, data or an option can cause."""


class SavedModelError(Error):
    """The SavedModel is missing, damaged or something else."""


class ConversionError(Error):
    """The model is sound, but cannot be converted exactly as asked."""


class ExpressionError(Error):
    """A ranking expression or a tensor is malformed, or its types do not fit."""


class PackageError(Error):
    """A Vespa application package cannot be read or written."""


class InputError(Error):
    """The rows given to a model do not fit it."""


class InexactInput(InputError):
    """TensorFlow takes the rows, but Vespa's numbers cannot hold them."""


class FailedCheck(InputError):
    """A row fails one of a Program's checks."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(row, reason)
        self.row, self.reason = row, reason

    def __str__(self) -> str:
        return f"row {self.row} cannot be scored: {self.reason}"


class SetupError(Error):
    """Something that the job needs is not installed."""
