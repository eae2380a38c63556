"""The load run, at a size that only shows that it works."""

import pytest

from benchmarks import load


@pytest.mark.long
def test_no_update_is_lost_or_out_of_order():
    assert load.run(clusters=10, updates=3).commands > 0  # it raises otherwise
