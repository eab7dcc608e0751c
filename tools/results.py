"""Writes the tables of measured figures in the docs from the recordings.

Each table stands between `<!-- STUDY -->` and `<!-- end -->`.
"""

import re
from collections.abc import Iterable, Sequence
from statistics import geometric_mean

from gemmlib.book.pictures import random_shapes
from gemmlib.book.study_results import load_recorded
from gemmlib.measure.studies.random_shapes import KINDS
from gemmlib.measure.study import Row, is_aligned
from tools.notebooks import ROOT

PAGES = (ROOT / "README.md", ROOT / "docs" / "results.md")
PICTURE = ROOT / "docs" / "random_shapes.svg"
_SUITES = (  # the studies whose tables end in a geometric mean
    "suite", "neighbours", "layer_suite", "batches_fp16", "batches_fp32", "other_batches_fp32",
)  # fmt: skip
_TABLE = re.compile(r"<!-- ([\w ]+) -->\n.*?<!-- end -->", re.DOTALL)


def filled(page: str) -> str:
    """The page with each marked table written afresh from its study's recording."""
    return _TABLE.sub(lambda old: f"<!-- {old[1]} -->\n{_table_for(old[1])}\n<!-- end -->", page)


def _table_for(name: str) -> str:
    if name == "headline":
        return _headline()
    if name == "random_shapes":
        return _random_shapes()
    results = load_recorded(name)
    if name == "roofline":
        (roof,) = results.rows
        rates = [f"{roof[key]:,.0f}" for key in ("bandwidth", "gflops", "fp64_gflops")]
        table = markdown_table(["memory, GB/s", "FP32, GFLOP/s", "FP64, GFLOP/s"], [rates])
    elif name == "decoder_block":
        cells = [
            [str(row["tokens"]), row["way"], f"{row['seconds'] * 1e6:,.0f}", f"{row['error']:.2%}"]
            for row in results.rows
        ]
        table = markdown_table(
            ["tokens", "way", "µs", "a product differs from PyTorch's by"], cells
        )
    elif name in _TABLE_WRITERS:
        table = _TABLE_WRITERS[name](results.rows)
    else:
        table = _speed_table(results.rows, name in _SUITES)
    return f"{table}\n\n`{name}`. {results.recording.label}."


def _eager_table(rows: list[Row]) -> str:
    def cells(row: Row, way: str) -> list[str]:
        ours, theirs = row[f"{way}_us"], row[f"pytorch_{way}_us"]
        return [f"{ours:,.1f}", f"{theirs:,.1f}", f"**{theirs / ours:.2f}**"]

    header = ["", "eager, µs", "PyTorch", "speed", "in a graph, µs", "PyTorch", "speed"]
    return markdown_table(
        header, [[r["label"], *cells(r, "eager"), *cells(r, "graph")] for r in rows]
    )


def _generation_table(rows: list[Row]) -> str:
    def cells(row: Row, column: str) -> list[str]:
        return [f"{row[column]:,.0f}", f"**{row[column] / rows[0][column]:.2f}**"]

    return markdown_table(
        ["weights", "`generate`, tokens/s", "speed", "in a graph, tokens/s", "speed"],
        [[r["label"], *cells(r, "eager_tokens_s"), *cells(r, "graph_tokens_s")] for r in rows],
    )


def _array_table(rows: list[Row]) -> str:
    cells = [
        [r["label"], f"{r['us']:,.0f}", r["baseline"], f"{r['baseline_us']:,.0f}"] for r in rows
    ]
    return markdown_table(["call", "µs", "beside", "µs"], cells)


def _pivot_table(
    header: Sequence[str], cells: Iterable[tuple[tuple[object, ...], str, str]]
) -> str:
    """Each cell gives its line's values under `header`, the title of its column, and its text."""
    lines: dict[tuple[object, ...], dict[str, str]] = {}
    for line, column, text in cells:
        lines.setdefault(line, {})[column] = text
    columns = dict.fromkeys(column for texts in lines.values() for column in texts)
    body = [[*line, *texts.values()] for line, texts in lines.items()]
    return markdown_table([*header, *columns], body)


def _attention_table(rows: list[Row]) -> str:
    cells = (
        ((r["head_size"], "causal" if r["causal"] else "none"), r["label"], f"{r['gflops']:,.0f}")
        for r in rows
    )
    return _pivot_table(["head size", "mask"], cells)


def _fused_table(rows: list[Row]) -> str:
    cells = (((f"{r['m']}×{r['n']}×{r['k']}",), r["label"], f"{r['vs_pytorch']:.2f}") for r in rows)
    return _pivot_table(["M×N×K"], cells)


def _sequence_table(rows: list[Row]) -> str:
    cells = (
        ((r["width"], r["label"]), f"{r['tokens']:,} tokens", f"{r['vs_cublas']:.2f}") for r in rows
    )
    return _pivot_table(["width", "between the products"], cells)


_TABLE_WRITERS = {  # for the studies that do not compare GFLOP/s with cuBLAS's
    "eager_layers": _eager_table,
    "generation": _generation_table,
    "array_calls": _array_table,
    "attention_fused": _attention_table,
    "fused_epilogues": _fused_table,
    "layer_sequences": _sequence_table,
}


def _speed_table(rows: list[Row], suite: bool) -> str:
    cells = [
        [
            row["label"], f"{row['m']}×{row['n']}×{row['k']}", f"{row['gflops']:,.0f}",
            f"{row['spread']:.1%}", f"{row['vs_cublas']:.3f} {row['baseline'].upper()}",
        ]
        for row in rows
    ]  # fmt: skip
    if suite:
        unaligned = [cell for cell, row in zip(cells, rows, strict=True) if not is_aligned(row)]
        mean = geometric_mean(row["vs_cublas"] for row in rows if is_aligned(row))
        cells = [cell for cell in cells if cell not in unaligned]
        cells.append(["geometric mean", "", "", "", f"{mean:.3f}"])
        cells += [[f"{label}, unaligned", *rest] for label, *rest in unaligned]
    return markdown_table(["", "M×N×K", "GFLOP/s", "spread", "over cuBLAS"], cells)


def _headline() -> str:
    """The README's table of FP32 kernels, three to a line so that it fits one screen."""
    recording = load_recorded("every_kernel").recording
    shown = [row for row in recording.rows if row["dtype"] == "float32"]
    (auto,) = (row for row in load_recorded("suite").rows if row["label"] == f"{shown[0]['m']}³")
    shown.insert(-1, auto | {"kernel": "auto"})
    pairs = [[f"`{row['kernel']}`", f"{row['vs_cublas']:.2f}"] for row in shown]
    third = -(-len(pairs) // 3)
    pairs += [["", ""]] * (3 * third - len(pairs))
    cells = [[cell for pair in pairs[line::third] for cell in pair] for line in range(third)]
    table = markdown_table(["kernel", "speed"] * 3, cells)
    return (
        f"{table}\n\nSpeed over cuBLAS FP32 at {shown[0]['m']}³, from `every_kernel`. "
        f"{recording.label}. The figure for `auto` is from `suite`."
    )


def _random_shapes() -> str:
    cells = []
    for study, (label, *_) in KINDS.items():
        recording, ratios = load_recorded(study).recording, random_shapes.ratios_of(study)
        figures = (f"{ratio:.2f}" for ratio in random_shapes.summary_of(ratios))
        worst = recording.rows[ratios.index(min(ratios))]["label"]
        cells.append([label, f"`{study}`", str(len(ratios)), *figures, worst])
    header = ["", "study", "shapes", "geometric mean", "tenth percentile", "worst", "which is"]
    return f"{markdown_table(header, cells)}\n\n{recording.label}."


def picture() -> str:
    """The book's picture of the random shapes, as a file that reads well on any background."""
    own_page = '<svg xmlns="http://www.w3.org/2000/svg" width="560" style="background:white" '
    inline = re.sub(r' style="[^"]*"', "", random_shapes.strips().svg(), count=1)
    return own_page + inline.removeprefix("<svg ") + "\n"


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


if __name__ == "__main__":
    PICTURE.write_text(picture(), encoding="utf-8")
    for path in PAGES:
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
