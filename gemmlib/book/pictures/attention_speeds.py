"""The book's attention kernels beside those that PyTorch has."""

from gemmlib.book.chart import bar_chart
from gemmlib.book.drawing import Drawing, Picture, Slider
from gemmlib.book.study_results import measure_or_load


def draw(head_size: int, mask: str) -> Drawing:
    results, wanted = measure_or_load("attention_fused"), (head_size, mask == "causal")
    rows = [row for row in results.rows if (row["head_size"], row["causal"]) == wanted]
    items = [
        (row["label"], row["gflops"], f"{row['gflops']:,.0f} · {1e3 * row['seconds']:.2f} ms")
        for row in rows
    ]
    alt = "; ".join(f"{row['label']}: {row['gflops']:,.0f} GFLOP/s" for row in rows)
    note = (
        f"GFLOP/s and time in FP16, on 4 × 16 heads of {rows[0]['tokens']:,} tokens. All the "
        "kernels were timed in turns in one run, and the middle half of each one's times lies "
        f"within {max(row['spread'] for row in rows):.0%}. Their errors against float64 are at "
        f"most {max(row['error'] for row in rows):.1e}."
    ) + " Under the mask, half of the operations count." * (mask == "causal")
    return Drawing([bar_chart(items, alt)], note, origin=results.caption)


PICTURE = Picture(draw, {"head_size": Slider((64, 128), 128), "mask": ("none", "causal")})
