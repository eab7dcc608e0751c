"""Our speed over cuBLAS's on random shapes, with a dot for each shape."""

from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from gemmlib.book import svg
from gemmlib.book.chart import Axis
from gemmlib.book.drawing import Drawing, Picture
from gemmlib.book.study_results import load_recorded
from gemmlib.book.svg import Canvas
from gemmlib.measure.studies.random_shapes import KINDS

_LEFT, _RIGHT, _TOP, _ROW = 86, 8, 18, 30
_AXIS = Axis.with_ticks("speed over cuBLAS", (0.7, 0.8, 1, 1.25, 1.5, 2))


class Summary(NamedTuple):
    mean: float  # geometric
    tenth_percentile: float  # one shape in ten is slower than this
    worst: float


def ratios_of(study: str) -> list[float]:
    return [row["vs_cublas"] for row in load_recorded(study).rows]


def summary_of(ratios: list[float]) -> Summary:
    return Summary(geometric_mean(ratios), float(np.percentile(ratios, 10)), min(ratios))


def strips() -> Canvas:
    """A row of dots for each type. Those beyond the axis are drawn at its ends."""
    ratios = {KINDS[study][0]: ratios_of(study) for study in KINDS}
    alt = "; ".join(
        "{}: mean {:.2f}, tenth percentile {:.2f}, worst {:.2f}".format(label, *summary_of(each))
        for label, each in ratios.items()
    )
    bottom = _TOP + _ROW * len(ratios)
    canvas = Canvas(bottom + 38, f"Speed over cuBLAS on random shapes. {alt}")

    def x_of(ratio: float) -> float:
        return _LEFT + min(_AXIS.fraction(ratio), 1) * (svg.WIDTH - _LEFT - _RIGHT)

    for value, name in _AXIS.ticks:
        x = x_of(value)
        canvas.line(
            [(x, _TOP), (x, bottom)], dashed=value == 1, opacity=0.7 if value == 1 else 0.15
        )
        canvas.text(x, bottom + 10, name, anchor="middle", size=11)
    canvas.text(x_of(1), 8, "cuBLAS", anchor="middle", size=11)
    canvas.text((_LEFT + svg.WIDTH) / 2, bottom + 28, _AXIS.label, anchor="middle")
    for row, (label, each) in enumerate(ratios.items()):
        y = _TOP + _ROW * (row + 0.5)
        canvas.text(_LEFT - 5, y, label, anchor="end", size=11)
        for index, ratio in enumerate(each):  # their heights only keep them apart
            color = svg.BLUE if ratio >= 1 else svg.BAD
            canvas.dot(x_of(ratio), y + 18 * (index / len(each) - 0.5), color, 1.6)
        mean = x_of(summary_of(each).mean)
        canvas.line([(mean, y - 12), (mean, y + 12)], weight=2)
    return canvas


def draw() -> Drawing:
    note = (
        "Each dot is one shape, and a dot to the left of the dashed line is a loss. The short bar "
        "in each row is the geometric mean. Dots beyond the axis are drawn at its ends."
    )
    return Drawing([strips()], note, origin=load_recorded(next(iter(KINDS))).caption)


PICTURE = Picture(draw)
