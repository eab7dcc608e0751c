"""The tables of results in the docs match the recordings."""

import pytest

from tools import results


@pytest.mark.parametrize("path", results.PAGES, ids=lambda path: path.name)
def test_the_tables_are_those_of_the_recordings(path):
    page = path.read_text(encoding="utf-8")
    assert "<!-- end -->" in page
    assert page == results.filled(page), "run `python -m tools.results`"


def test_the_picture_is_that_of_the_recordings():
    svg = results.PICTURE.read_text(encoding="utf-8")
    assert svg == results.picture(), "run `python -m tools.results`"
