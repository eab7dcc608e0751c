"""The online softmax of one query, two keys at a time, with every number shown."""

from math import exp, inf

import numpy as np

from gemmlib.book import svg
from gemmlib.book.drawing import Drawing, Picture, Slider
from gemmlib.measure.attention import softmax

_SCORES, _VALUES, _TILE = (1, 2, 4, 3, 0, 3), (10, 20, 30, 40, 50, 60), 2
_LEFT, _COLUMN, _FLOOR, _TALLEST = 62, 52, 130, 72


def _weights_panel(seen: int, note: str) -> svg.Canvas:
    canvas, maximum = svg.Canvas(_FLOOR + 26, note), max(_SCORES[:seen])
    for label, y in ("score", 10), ("value", 28), ("weight", _FLOOR - 8):
        canvas.text(_LEFT - 8, y, label, anchor="end", bold=True)
    for key, (score, value) in enumerate(zip(_SCORES, _VALUES, strict=True)):
        x, ink = _LEFT + (key + 0.5) * _COLUMN, svg.INK if key < seen else svg.GREY
        canvas.text(x, 10, score, anchor="middle", color=ink)
        canvas.text(x, 28, value, anchor="middle", color=ink)
        if key < seen:
            weight, color = exp(score - maximum), svg.HIGHLIGHT if key >= seen - _TILE else svg.A
            height = weight * _TALLEST
            canvas.rect(x - 16, _FLOOR - height, 32, height, color, opacity=0.8)
            canvas.text(x, _FLOOR - height - 8, f"{weight:.3f}", anchor="middle", size=11)
    for first in range(0, len(_SCORES), _TILE):
        left, right = _LEFT + first * _COLUMN + 4, _LEFT + (first + _TILE) * _COLUMN - 4
        canvas.line([(left, _FLOOR), (right, _FLOOR)])
        canvas.text((left + right) / 2, _FLOOR + 13, f"tile {first // _TILE + 1}", anchor="middle")
    return canvas


def draw(tile: int) -> Drawing:
    maximum, total, acc, seen = -inf, 0.0, 0.0, tile * _TILE
    for first in range(0, seen, _TILE):
        (s, t), (u, v) = _SCORES[first : first + _TILE], _VALUES[first : first + _TILE]
        old, old_total, old_acc, maximum = maximum, total, acc, max(maximum, s, t)
        correction, p, q = exp(old - maximum), exp(s - maximum), exp(t - maximum)
        total, acc = total * correction + p + q, acc * correction + p * u + q * v
    details = (
        f"maximum    = max({old}, {s}, {t}) = {maximum}\n"
        f"correction = exp({old} - {maximum}) = {correction:.3f}\n"
        f"sum = {old_total:.3f} × {correction:.3f} + {p:.3f} + {q:.3f}\n"
        f"    = {total:.3f}\n"
        f"acc = {old_acc:.2f} × {correction:.3f} + {p:.3f} × {u} + {q:.3f} × {v}\n"
        f"    = {acc:.2f}"
    ).replace("-inf", "-∞")
    if tile == 1:
        note = "Both sums start at 0. Each weight is exp(score - maximum)."
    elif maximum > old:
        note = "The maximum has risen, so the earlier weights shrink, and both sums with them."
    else:
        note = "The maximum has not risen, so the earlier weights stay as they are."
    if seen == len(_SCORES):
        whole = softmax(np.array(_SCORES)) @ _VALUES
        note += f" The result is acc / sum = {acc / total:.2f}. A plain softmax gives {whole:.2f}."
    return Drawing([_weights_panel(seen, note)], note, details, "Worked out from the formulas.")


PICTURE = Picture(draw, {"tile": Slider(range(1, len(_SCORES) // _TILE + 1), playable=True)})
