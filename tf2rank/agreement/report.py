"""What `verify` returns."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from tf2rank.agreement.outcome import Outcome
from tf2rank.agreement.wording import as_text
from tf2rank.errors import InputError
from tf2rank.vespa import Package


@dataclass(frozen=True, repr=False)
class Report(Outcome):
    """True if the package agrees with TensorFlow. `str` gives it for people, and `to_json` for programs."""

    _scores: list[tuple[float, float, bool]] = field(compare=False)
    _package: Package = field(compare=False)

    def __str__(self) -> str:
        return as_text(self)

    __repr__ = __str__

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page."""
        from tf2rank.agreement.page import as_html

        page, target = as_html(self, self._scores, self._package), Path(path)
        unfinished = target.parent / f".{target.name}.{os.getpid()}.part"
        try:
            unfinished.write_text(page, encoding="utf-8", errors="backslashreplace")
            unfinished.replace(target)
        except OSError as error:
            if unfinished.exists():
                unfinished.unlink()
            raise InputError(f"cannot write the report to {path}: {error.strerror or error}") from None
