import math
from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from tests.sample import quarter


@given(st.lists(st.integers(1, 6), min_size=1, max_size=3))
def test_a_quarter_of_a_grid_has_as_many_of_each_parameter_s_values_as_it_can(sides):
    cases = [dict(enumerate(values)) for values in product(*map(range, sides))]
    taken = quarter(cases)
    assert len(set(taken)) == len(taken) == math.ceil(len(cases) / 4)
    for name, side in enumerate(sides):
        assert len({cases[index][name] for index in taken}) == min(side, len(taken))
