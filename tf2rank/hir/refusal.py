"""Why a node cannot be converted."""

from typing import NamedTuple

from tf2rank.errors import ConversionError


class Refusal(ConversionError):
    """Raised by a lowering, with the cause and a remedy. The importer adds the node and goes on to find more."""


class CrossRow(Refusal):
    def __init__(self, how: str) -> None:
        super().__init__(
            f"it {how}, so one row's score depends on the other rows, while Vespa scores each document alone. "
            "Move this step out of the model, for example to Vespa's global phase."
        )


class Undecidable(Refusal):
    """A size that is known only when the model runs, where a constant is needed."""

    def __init__(self) -> None:
        super().__init__(
            "it needs a size to be fixed that is that of the batch, or of a list of any length. Pad or cut the list to "
            "a fixed length, or remove the batch's size from the model's arithmetic."
        )


class Problem(NamedTuple):
    node: str
    op: str
    reason: str
    needed_by: tuple[str, ...] = ()  # the outputs

    def __str__(self) -> str:
        needed = f", needed by output {', '.join(map(repr, self.needed_by))}" if self.needed_by else ""
        return f"node {self.node!r} (op {self.op!r}{needed}): {self.reason}"


class Unconvertible(ConversionError):
    """Everything that stops a conversion, reported together."""

    MOST_SHOWN = 40

    def __init__(self, model: str, problems: list[Problem]) -> None:
        self.model, self.problems = model, problems
        lines = [f"  - {problem}" for problem in problems[: self.MOST_SHOWN]]
        if len(problems) > self.MOST_SHOWN:
            lines.append(f"  and {len(problems) - self.MOST_SHOWN} more; `tf2rank inspect` lists them all")
        super().__init__("\n".join([f"cannot convert {model}:", *lines]))

    def __reduce__(self) -> tuple[type, tuple[str, list[Problem]]]:
        return type(self), (self.model, self.problems)
