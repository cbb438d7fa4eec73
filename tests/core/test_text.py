import pytest

from explorer.core import text
from explorer.core.errors import Refused


def test_numbers_read_well():
    assert text.count(124_439_808) == "124.4 M"
    assert text.size(1_493_000_000) == "1.49 GB"
    assert text.number(0.0003) == "3e-4"


@pytest.mark.parametrize("typed", ["1e-4", " 0.0001", "0,0001"])
def test_a_number_is_read_however_it_is_typed(typed):
    assert text.parse_number(typed) == 1e-4


def test_a_comma_that_could_group_or_divide_is_refused():
    with pytest.raises(Refused, match=r"could be 1000 or 1\.000"):
        text.parse_number("1,000")
