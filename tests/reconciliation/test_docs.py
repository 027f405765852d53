import doctest
from pathlib import Path

import hts_pipeline as hts

PAGE = Path(__file__).parents[2] / "docs" / "reconciliation.md"


def test_the_examples_give_the_results_shown():
    result = doctest.testfile(str(PAGE), module_relative=False, encoding="utf-8")
    assert result.attempted
    assert not result.failed


def test_every_method_is_described():
    text = PAGE.read_text(encoding="utf-8")
    assert [
        name for name in hts.METHODS if f"`{name.replace('middle_out_', '_')}`" not in text
    ] == []
