"""The package's constants are the fit's, and its choices are near the best that was timed."""

import json
from dataclasses import replace

import numpy as np
import pytest

from gemmlib.measure.random_shapes import any_shapes
from gemmlib.measure.studies import inference, production
from gemmlib.measure.studies.random_shapes import KINDS
from tools.fit import timings
from tools.fit.fitting import START, fit
from tools.fit.models import MODELS
from tools.fit.regret import auto_regrets, comparisons, mean_regret, rule_regrets

COST_MODELS = [name for name, model in MODELS.items() if model.classes]


def timings_of(name):
    return timings.load(timings.SHIPPED / f"{name}.json")


@pytest.mark.sampled
@pytest.mark.parametrize("name", MODELS)
def test_the_constants_are_those_that_the_fit_gives(name):
    """If this fails, run `python -m tools.fit`."""
    fitted = fit(MODELS[name], timings_of(name)).constants
    assert MODELS[name].constants == pytest.approx(fitted, rel=0.011)  # the third digit may differ


@pytest.mark.parametrize(
    ("name", "most_on_average", "most_for_nine_in_ten"),
    [
        ("hopper", 1.04, 1.12),
        ("dmma_tma", 1.03, 1.08),
        ("simt", 1.035, 1.15),
        ("mma", 1.04, 1.15),
        ("waves", 1.01, 1.07),
        ("emulation", 1.02, 1.02),
        ("quantized", 1.01, 1.02),
        ("batches", 1.02, 1.05),
    ],
)
def test_auto_is_near_the_fastest_candidate(name, most_on_average, most_for_nine_in_ten):
    timed = timings_of(name)
    # On these problems auto often takes `hopper`, whose model was fitted after they were timed.
    regrets = rule_regrets(timed) if name in ("mma", "batches") else auto_regrets(timed)
    assert len(regrets) >= 0.95 * sum(map(bool, timed.microseconds.values()))
    assert mean_regret(regrets, held_out=True) <= most_on_average
    assert np.quantile(list(regrets.values()), 0.9) <= most_for_nine_in_ten


@pytest.mark.parametrize("name", COST_MODELS)
def test_the_estimates_follow_the_held_out_times(name):
    """A model counts in its own unit, so only the spread of the ratios matters."""
    held_out = (c for c in comparisons(MODELS[name], timings_of(name)) if c.case.held_out)
    errors = np.concatenate([np.log(c.estimates() / c.microseconds) for c in held_out])
    assert np.median(abs(errors - np.median(errors))) < 0.12


def test_the_fit_finds_a_constant_that_differs_on_another_gpu():
    model, timed = MODELS["simt"], timings_of("simt")
    start = json.loads(START.read_text())["simt"]
    with model.using(start | {"second_kernel": 5 * start["second_kernel"]}):
        made_up = {
            c.case: dict(zip(timed.microseconds[c.case], c.estimates() / 1e3, strict=True))
            for c in comparisons(model, timed)
        }
    result = fit(model, replace(timed, microseconds=made_up))
    assert result.constants["second_kernel"] > 1.5 * start["second_kernel"]
    assert mean_regret(result.after, held_out=True) < mean_regret(result.before, held_out=True)


def test_no_shape_of_a_held_out_study_is_fitted_to():
    fitted = [c for name in MODELS for c in timings_of(name).microseconds if not c.held_out]
    reported = (any_shapes(study, count) for study, (*_, count) in KINDS.items())
    assert not {c[:3] for c in fitted} & {shape for each in reported for shape, _ in each}
    assert not {c[:3] for c in fitted} & set(production.NEIGHBOURS)
    assert not {c[1:3] for c in fitted if c.bits} & set(inference.HELD_OUT_LAYERS)
    assert not {c[:3] for c in fitted if c.batch > 1} & {b[1:] for b in inference.HELD_OUT_BATCHES}


def test_a_file_of_timings_is_written_as_it_was_read(tmp_path):
    timings.save(tmp_path / "mma.json", timings_of("mma"))
    assert (tmp_path / "mma.json").read_bytes() == (timings.SHIPPED / "mma.json").read_bytes()
