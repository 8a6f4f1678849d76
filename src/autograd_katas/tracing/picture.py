"""The trace as a picture. Grandalf places the boxes and matplotlib draws them."""

import io
import textwrap
import warnings
from dataclasses import dataclass, field

import matplotlib.style
from grandalf.graphs import Edge, Graph, Vertex  # type: ignore[import-untyped]
from grandalf.layouts import SugiyamaLayout  # type: ignore[import-untyped]
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from autograd_katas.tracing.findings import Finding
from autograd_katas.tracing.outline import Box, Line, Outline, Style, outlines
from autograd_katas.tracing.record import Record
from autograd_katas.tracing.text import verdict

# All lengths are in points. The font is monospaced, so text is measured by counting.
FONT_SIZE = 8.5
CHARACTER = 0.602 * FONT_SIZE
ROW = 1.35 * FONT_SIZE
PADDING = 6
GAP = 16
BOX_COLUMNS = 58
VERDICT_COLUMNS = 96
DPI = 110
# Hinting would round each character to whole pixels, and the text would outgrow its box.
STYLE = {"text.hinting": "no_hinting"}

INKS: dict[Style, str] = {
    "title": "#1f2328",
    "source": "#0a5f9e",
    "detail": "#1f2328",
    "hook": "#7b2fb0",
    "trouble": "#c4161c",
    "faint": "#656d76",
}
FILL_AND_BORDER = {
    "node": ("#f6f8fa", "#8c959f"),
    "leaf": ("#e6f4ea", "#4c9a63"),
    "fold": ("#ffffff", "#8c959f"),
    "trouble": ("#ffebe9", "#c4161c"),
}

Point = tuple[float, float]


@dataclass
class PlacedBox:
    """Grandalf reads `w` and `h`, and sets `xy` to the centre."""

    kind: str
    lines: list[Line]
    w: float
    h: float
    xy: Point = (0, 0)


@dataclass
class PlacedEdge:
    """Grandalf calls `setpath` with the centres of the ends, and the bends between them."""

    start: PlacedBox
    end: PlacedBox
    bends: list[Point] = field(default_factory=list)

    def setpath(self, points: list[Point]) -> None:
        self.bends = points[1:-1]


def render(record: Record, findings: list[Finding], file_format: str) -> bytes:
    # The user's own style could switch on LaTeX, or a font that measures differently.
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        image = io.BytesIO()
        draw(record, findings).savefig(image, format=file_format, dpi=DPI)
    return image.getvalue()


def draw(record: Record, findings: list[Finding]) -> Figure:
    outline = outlines(record)[0]
    heading = [*verdict(record, findings, VERDICT_COLUMNS), Line("", "detail")]
    if outline.forward:
        heading += [Line("Forward hooks, in firing order", "title"), *outline.forward]
        heading.append(Line("", "detail"))
    heading = _wrapped([*heading, Line(outline.title, "title")], VERDICT_COLUMNS)
    boxes, edges = _lay_out(outline)

    corners = [
        (b.xy[0] + side * b.w / 2, b.xy[1] + side * b.h / 2) for b in boxes for side in (-1, 1)
    ]
    xs, ys = zip(*corners, *(bend for edge in edges for bend in edge.bends), (0, 0), strict=True)
    width = max(max(xs) - min(xs), _width(heading)) + 2 * GAP
    left = (max(xs) + min(xs) - width) / 2
    top = min(ys) - len(heading) * ROW - GAP - PADDING
    height = max(ys) + GAP - top

    figure = Figure(figsize=(width / 72, height / 72))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, left + width), ylim=(top + height, top))
    axes.set_axis_off()
    _write(axes, heading, left + GAP, top + GAP)
    for edge in edges:
        _draw_edge(axes, edge, boxes)
    for box in boxes:
        _draw_box(axes, box)
    return figure


def _lay_out(outline: Outline) -> tuple[list[PlacedBox], list[PlacedEdge]]:
    vertices = {box: Vertex() for box in outline.boxes}
    for box, vertex in vertices.items():
        vertex.view = _measured(box)
    edges = [
        Edge(vertices[box], vertices[child])
        for box in outline.boxes
        for child in (*box.children, *box.also_feeds)
    ]
    for edge in edges:
        edge.view = PlacedEdge(edge.v[0].view, edge.v[1].view)
    right = 0.0
    for component in Graph(list(vertices.values()), edges).C:
        layout = SugiyamaLayout(component)
        layout.xspace, layout.yspace = GAP, GAP + 4
        layout.init_all()
        layout.draw(3)
        # Each connected part is laid out around the origin, so they are moved side by side.
        boxes = [vertex.view for vertex in component.sV]
        shift = right - min(box.xy[0] - box.w / 2 for box in boxes)
        for box in boxes:
            box.xy = (box.xy[0] + shift, box.xy[1])
        for edge in component.sE:
            edge.view.bends = [(x + shift, y) for x, y in edge.view.bends]
        right = max(box.xy[0] + box.w / 2 for box in boxes) + 2 * GAP
    return [vertex.view for vertex in vertices.values()], [edge.view for edge in edges]


def _measured(box: Box) -> PlacedBox:
    # A place and its source text, side by side in the tree, go one above the other here.
    split = [
        Line(part, style)
        for text, style in box.lines
        for part in (text.split("  ", 1) if style in ("source", "hook") else [text])
    ]
    lines = _wrapped(split, BOX_COLUMNS)
    return PlacedBox(box.kind, lines, _width(lines) + 2 * PADDING, len(lines) * ROW + 2 * PADDING)


def _wrapped(lines: list[Line], columns: int) -> list[Line]:
    return [
        Line(row, style)
        for text, style in lines
        for row in textwrap.wrap(text, columns, subsequent_indent=" " * 6) or [""]
    ]


def _width(lines: list[Line]) -> float:
    return max(len(line.text) for line in lines) * CHARACTER


def _write(axes: Axes, lines: list[Line], left: float, top: float) -> None:
    for row, (text, style) in enumerate(lines):
        axes.text(
            left,
            top + (row + 0.75) * ROW,
            text,
            color=INKS[style],
            family="DejaVu Sans Mono",
            size=FONT_SIZE,
            weight="bold" if style in ("title", "trouble") else "normal",
            parse_math=False,
        )


def _draw_box(axes: Axes, box: PlacedBox) -> None:
    left, top = box.xy[0] - box.w / 2, box.xy[1] - box.h / 2
    fill, border = FILL_AND_BORDER[box.kind]
    axes.add_patch(
        FancyBboxPatch(
            (left, top),
            box.w,
            box.h,
            boxstyle="round,pad=0,rounding_size=4",
            facecolor=fill,
            edgecolor=border,
            linewidth=2 if box.kind == "trouble" else 0.8,
            linestyle="dashed" if box.kind == "fold" else "solid",
        )
    )
    _write(axes, box.lines, left + PADDING, top + PADDING)


def _draw_edge(axes: Axes, edge: PlacedEdge, boxes: list[PlacedBox]) -> None:
    """Edges run straight down within a row and slant only between rows, so they cross no box."""

    def reach(y: float) -> float:
        return max((box.h / 2 for box in boxes if abs(box.xy[1] - y) < 1), default=0)

    (x0, y0), (x1, y1) = edge.start.xy, edge.end.xy
    points = [(x0, y0 + edge.start.h / 2), (x0, y0 + reach(y0))]
    for x, y in edge.bends:
        points += [(x, y - reach(y)), (x, y + reach(y))]
    points += [(x1, y1 - reach(y1) - PADDING), (x1, y1 - edge.end.h / 2)]
    path = Path(list(dict.fromkeys(points)))
    axes.add_patch(
        FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=8, color="#656d76", lw=0.8)
    )
