"""Attention as three kernels: the time of each, and its place on the roofline."""

from gemmlib.book import svg
from gemmlib.book.chart import bar_chart
from gemmlib.book.drawing import Drawing, Picture
from gemmlib.book.pictures.layer_roofline import ceilings
from gemmlib.book.roofline_chart import roofline_chart
from gemmlib.book.study_results import measure_or_load


def draw() -> Drawing:
    results = measure_or_load("attention_unfused")
    rows, labels = results.rows, [row["label"] for row in results.rows]
    items = [
        (
            row["label"],
            row["seconds"],
            f"{1e3 * row['seconds']:.2f} ms · {row['bytes'] / 1e9:.1f} GB",
        )
        for row in rows
    ]
    alt = "; ".join(f"{label}: {text}" for label, _, text in items)
    bars = bar_chart(items, alt, colors=svg.SERIES)
    points = [(row["flops"] / row["bytes"], row["flops"] / row["seconds"] / 1e9) for row in rows]
    chart = roofline_chart(*ceilings(measure_or_load("roofline")), points)
    for point, color, radius in zip(points, svg.SERIES, (7, 5, 4), strict=False):
        chart.dot(*chart.to_canvas(*point), color, radius)
    chart.add_legend(list(zip(labels, svg.SERIES, strict=False)))
    note = (
        f"PyTorch's kernels in FP16, on 4 × 16 heads of {rows[0]['tokens']:,} tokens and 128 "
        f"numbers. Together they take {1e3 * sum(row['seconds'] for row in rows):.2f} ms. Beside "
        "each time are the bytes that the kernel must read and write. The peak is the tensor "
        "cores', and the softmax counts as five operations for each score."
    )
    return Drawing([bars, chart], note, origin=results.caption)


PICTURE = Picture(draw)
