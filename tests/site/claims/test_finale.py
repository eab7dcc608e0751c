import re
from statistics import geometric_mean, mean

from gemmlib.book.pictures.all_kernels import speed_bars
from gemmlib.measure.studies.random_shapes import KINDS
from tests.site.claims.recorded import bars, claim, rows


@claim("We began a hundred times slower than cuBLAS", "that is worth a factor of 100")
def test_the_climb():
    speed = bars("ladder")
    assert 85 < 1 / speed["naive"] < 120
    assert 85 < max(speed.values()) / speed["naive"] < 120


@claim("`padding`, `warptiling`, `split_roles` and `async_copy` are no faster than the best before")
def test_steps_that_gained_nothing():
    speed = bars("ladder")
    names = list(speed)
    for name in ("padding", "warptiling", "split_roles", "async_copy"):
        assert speed[name] < 1.03 * max(speed[n] for n in names[: names.index(name)])


@claim("a few percent at most: middling squares, and large shapes whose rows are not aligned")
def test_fp32_losses():
    speed = bars("suite")
    losses = {shape for shape, ratio in speed.items() if ratio < 0.995}
    assert losses and losses <= {"1000³", "2048³", "4095×4097×4093", "1024×50257×768"}
    assert min(speed.values()) > 0.94


@claim("we are ahead on average in every type", "**Up to one random shape in five**")
def test_random_shapes():
    assert all(geometric_mean(bars(study).values()) > 1 for study in KINDS)
    single = (list(bars(study).values()) for study in KINDS if "batches" not in study)
    assert 1 / 6 < max(mean(ratio < 1 for ratio in ratios) for ratios in single) <= 1 / 5


@claim("in 16 bits by at most an eighth", "**FP32 with a very narrow C**, by up to a quarter")
def test_the_worst_random_shapes():
    assert 0.875 < min(*bars("random_fp16").values(), *bars("random_bf16").values()) < 0.9
    worst = min(rows("random_fp32"), key=lambda row: row["vs_cublas"])
    assert worst["n"] <= 32 and 0.75 < worst["vs_cublas"] < 0.82


@claim("**Some batches of odd size**, by up to an eighth", "the random ones loses a third")
def test_odd_batches():
    assert 0.63 < min(bars("random_batches_fp16").values()) < 0.7
    assert 0.85 < min(bars("batches_fp32").values()) < 0.92


@claim("With other work between a transformer's products, we range from 4% behind to 8% ahead")
def test_products_among_other_work():
    ratios = [row["vs_cublas"] for row in rows("layer_sequences", label="an elementwise kernel")]
    assert (round(min(ratios), 2), round(max(ratios), 2)) == (0.96, 1.08)


@claim("With a very short K, TF32 can lose up to a sixth")
def test_short_tf32():
    worst = min(rows("random_tf32"), key=lambda row: row["vs_cublas"])
    assert worst["k"] <= 128 and 0.81 < worst["vs_cublas"] < 0.86


@claim("**int8**, by a few percent", "**TF32 with a row-major B**, by a tenth or so")
def test_other_types():
    speed = bars("every_type")
    assert 0.93 < speed["int8"] < 1 and 0.86 < speed["TF32, row-major B"] < 0.94


@claim("against one baseline")
def test_the_ratios_rank_the_kernels_as_their_speeds_do():
    texts = re.findall(r">([\d.]+)× · ([\d,]+)", speed_bars(rows("every_kernel")).svg())
    shown = sorted((int(speed.replace(",", "")), float(ratio)) for ratio, speed in texts)
    assert len(shown) == len(rows("every_kernel"))
    assert [ratio for _, ratio in shown] == sorted(ratio for _, ratio in shown)


@claim("timed in turns, in one run", "a percent or two, as `persistent` and `hopper` do")
def test_the_two_fastest_kernels_are_level():
    speed = bars("every_kernel", "gflops")
    assert len(set(bars("every_kernel", "cublas_gflops").values())) == 1
    assert abs(speed["hopper, FP16"] / speed["persistent, FP16"] - 1) < 0.02
