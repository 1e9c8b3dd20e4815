"""Tables, the chart, and their places in the page."""

import math
from typing import NamedTuple

from scripts import figures
from tf2rank.machine.loader import host


class Section(NamedTuple):
    text: str
    chart: str | None = None


def figure(value):
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(rounded)))}f}"


def table(header, rows):
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def machine():
    detail = f" ({host().cpu}, {host().vector_bytes * 8}-bit vectors)"
    return figures.machine(["llvmlite", "onnxruntime", "tf2onnx", "tensorflow", "ydf"], detail)


def write(page, sections):
    figures.write(page, {name: section.text for name, section in sections.items()})
    for chart in filter(None, (section.chart for section in sections.values())):
        page.with_suffix(".svg").write_text(chart, encoding="utf-8")


def chart(speedups):
    """A bar for each (model, documents), on a linear scale, with ONNX Runtime as a line at 1."""
    left, plot_width, row_height, gap, top = 250, 420, 20, 14, 56
    scale = plot_width / max([1, *speedups.values()])
    shapes, y, previous = [], top - gap, None
    for (model, documents), speedup in speedups.items():
        if model != previous:
            y, previous = y + gap, model
            shapes.append(f'<text x="16" y="{y + 13}" font-weight="600">{model}</text>')
        end = left + speedup * scale
        label = f"{documents:,} document{'s' * (documents > 1)}"
        shapes += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end" fill="#57606a">{label}</text>',
            f'<rect x="{left}" y="{y + 2}" width="{end - left:.1f}" height="{row_height - 5}" fill="#2f7bd1"/>',
            f'<text x="{max(end, left + scale) + 6:.1f}" y="{y + 14}">{speedup:.1f}</text>',
        ]
        y += row_height
    width, height, line = left + plot_width + 50, y + 16, f"{left + scale:.1f}"
    title = "model.rank: times as fast as ONNX Runtime, one thread each"
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
            f' font-family="sans-serif" font-size="12" fill="#1f2328" role="img" aria-label="{title}">',
            f'<rect width="{width}" height="{height}" fill="#fff"/>',
            f'<text x="16" y="24" font-size="15" font-weight="600">{title}</text>',
            *shapes,
            f'<line x1="{line}" x2="{line}" y1="{top - 6}" y2="{y + 4}" stroke="#1f2328" stroke-dasharray="3 2"/>',
            f'<text x="{line}" y="{top - 10}" text-anchor="middle" fill="#57606a">ONNX Runtime</text>',
            "</svg>\n",
        ]
    )
