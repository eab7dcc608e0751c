"""Line charts and bar charts, drawn on an SVG canvas."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from gemmlib.book import svg
from gemmlib.book.svg import Canvas, Point

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def tick_label(value: float) -> str:
    """A value in few characters, such as 10k, 2M or 10⁻³."""
    if 0 < value < 0.01:
        return "10" + str(round(log10(value))).translate(_SUPERSCRIPTS)
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]
    log: bool = False

    @classmethod
    def linear(cls, label: str, values: Iterable[float]) -> "Axis":
        """An axis from zero to a round number above the values."""
        top = max(values) * 1.02 or 1
        unit = 10 ** floor(log10(top / 6))
        step = next(unit * times for times in (1, 2, 5, 10) if top / (unit * times) <= 7)
        ticks = [step * i for i in range(ceil(top / step) + 1)]
        return cls(label, 0, ticks[-1], tuple((mark, tick_label(round(mark, 9))) for mark in ticks))

    @classmethod
    def logarithmic(cls, label: str, values: Iterable[float]) -> "Axis":
        """An axis between the powers of ten that enclose the positive values."""
        powers = [log10(value) for value in values if value > 0]
        low, high = floor(min(powers)), floor(max(powers)) + 1
        ticks = [10.0**power for power in range(low, high + 1, 1 + (high - low) // 8)]
        return cls(label, 10.0**low, 10.0**high, tuple((m, tick_label(m)) for m in ticks), log=True)

    @classmethod
    def with_ticks(cls, label: str, values: Sequence[float], names: Sequence[str] = ()) -> "Axis":
        """A logarithmic axis with a tick at each of the values."""
        ticks = tuple(zip(values, names or [f"{value:g}" for value in values], strict=True))
        return cls(label, min(values) / 1.15, max(values) * 1.15, ticks, log=True)

    def fraction(self, value: float) -> float:
        """Where a value lies, from 0 at the low end to 1 at the high end."""
        if self.log:
            return log10(max(value, self.low) / self.low) / log10(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def label_rows(self, length: float) -> list[int]:
        """For each tick, the row of text that its label goes in, so that no labels overlap."""
        ends: list[float] = []
        rows = []
        for value, name in self.ticks:
            middle, half = self.fraction(value) * length, svg.text_width(name) / 2 + 0.5
            row = next((row for row, end in enumerate(ends) if end < middle - half), len(ends))
            ends[row : row + 1] = [middle + half]
            rows.append(row)
        return rows


class Chart(Canvas):
    """A canvas with axes. Call `add_legend` last, since it makes the canvas taller."""

    LEFT, RIGHT, TOP, BOTTOM = 52, 14, 10, 40

    def __init__(self, x: Axis, y: Axis, alt: str, height: float = 250) -> None:
        super().__init__(height, alt)
        self.x, self.y, self.baseline = x, y, height - self.BOTTOM
        right = self.width - self.RIGHT
        for value, name in y.ticks:
            y_at = self.to_canvas(x.low, value)[1]
            self.line([(self.LEFT, y_at), (right, y_at)], opacity=0.15)
            self.text(self.LEFT - 5, y_at, name, anchor="end", size=11)
        offsets = [12 * row for row in x.label_rows(right - self.LEFT)]
        for (value, name), offset in zip(x.ticks, offsets, strict=True):
            x_at = self.to_canvas(value, y.low)[0]
            self.line([(x_at, self.TOP), (x_at, self.baseline + 3)], opacity=0.15)
            self.text(x_at, self.baseline + 11 + offset, name, anchor="middle", size=11)
        self.height += max(offsets, default=0)
        self.line([(self.LEFT, self.TOP), (self.LEFT, self.baseline), (right, self.baseline)])
        self.text((self.LEFT + right) / 2, self.height - 12, x.label, anchor="middle")
        self.text(9, (self.TOP + self.baseline) / 2, y.label, anchor="middle", vertical=True)

    def to_canvas(self, x: float, y: float) -> Point:
        """The canvas coordinates of a data point."""
        return (
            self.LEFT + self.x.fraction(x) * (self.width - self.LEFT - self.RIGHT),
            self.baseline - self.y.fraction(y) * (self.baseline - self.TOP),
        )

    def curve(
        self,
        xs: Iterable[float],
        ys: Iterable[float],
        color: str,
        *,
        weight: float = 1.5,
        dashed: bool = False,
        dots: bool = True,
    ) -> None:
        """A line through data points. It ends where the shorter of xs and ys does."""
        points = [self.to_canvas(x, y) for x, y in zip(xs, ys, strict=False)]
        self.line(points, color, weight=weight, dashed=dashed)
        for point in points if dots else ():
            self.dot(*point, color, 1.2 + weight * 0.8)

    def add_legend(self, items: Sequence[tuple[str, str]]) -> None:
        self.height = self.legend(12, self.height + 6, items) + 12


def bar_chart(
    items: Sequence[tuple[str, float, str]],
    alt: str,
    *,
    mark: tuple[float, str] | None = None,
    colors: Sequence[str] = (svg.BLUE,),
) -> Canvas:
    """A horizontal bar for each (label, value, text beside it).

    A label may have a second line. `mark` is the (value, label) of a dashed line across the bars.
    The bars take `colors` in turn.
    """
    labels = [label.split("\n") for label, _, _ in items]
    row_height = 32 if any(lines[1:] for lines in labels) else 20
    left = min(8 + max(svg.text_width(line) for lines in labels for line in lines), 210)
    bar_width = svg.WIDTH - left - 10 - max(svg.text_width(text) for _, _, text in items)
    scale = bar_width / (max(*(value for _, value, _ in items), mark[0] if mark else 0) or 1)
    top = 20 if mark else 4
    canvas = Canvas(top + row_height * len(items) + 4, alt)
    if mark:
        x_at = left + mark[0] * scale
        canvas.line([(x_at, 15), (x_at, canvas.height)], dashed=True, opacity=0.6)
        canvas.text(x_at, 7, mark[1], anchor="middle", size=11)
    for index, (lines, (_, value, text)) in enumerate(zip(labels, items, strict=True)):
        y = top + row_height * (index + 0.5)
        for number, line in enumerate(lines):
            line_y = y + 12 * number - 6 * (len(lines) - 1)
            canvas.text(left - 5, line_y, line, anchor="end", size=10 if number else 11)
        color = colors[index % len(colors)]
        canvas.rect(left, y - 7, max(value * scale, 1), 14, color, opacity=0.8)
        canvas.text(svg.WIDTH - 2, y, text, anchor="end", size=11)
    return canvas
