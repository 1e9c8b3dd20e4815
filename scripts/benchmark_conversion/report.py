"""A benchmark's figures as a table."""

from collections.abc import Sequence
from typing import NamedTuple

from scripts.benchmark_conversion.processes import Cost


class Section(NamedTuple):
    subject: str
    costs: dict[str, Cost]
    remarks: Sequence[str] = ()

    def __str__(self):
        lines = [f"| {self.subject} | Wall time, s | CPU time, s | Peak memory, MiB |", "| --- | ---: | ---: | ---: |"]
        for label, (wall, cpu, peak) in self.costs.items():
            lines.append(f"| {label} | {wall:.2f} | {cpu:.2f} | {peak / 2**20:,.0f} |")
        return "\n\n".join(["\n".join(lines), " ".join(self.remarks)]).rstrip()
