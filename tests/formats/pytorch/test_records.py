"""Every record of a torch archive is accounted for."""

import io

import pytest
import torch

from tests.formats.makers import (
    WEIGHTS,
    records_of,
    side_data,
    torch_bytes,
    unread,
    write_zip,
)


def test_the_extra_records_of_a_torch_file_are_accounted_for():
    more = {"archive/data/99": "1234", "archive/extra/config.json": "{}", "archive/other.pt": torch_bytes(1)}
    write_zip("in.pt", records_of(io.BytesIO(torch_bytes(WEIGHTS))) | more)
    assert unread("in.pt") == {"data/99": False, "other.pt": False}
    assert side_data("in.pt") == ["extra/config.json"]


@pytest.mark.parametrize("name", ["version", "data/0"])
def test_a_record_that_makes_torch_fail_is_needed(name):
    records = records_of(io.BytesIO(torch_bytes(WEIGHTS)))
    if name == "version":
        del records["archive/version"]
    else:
        records["archive/data/0"] += bytes(4)
    write_zip("in.pt", records)
    with pytest.raises(RuntimeError):
        torch.load("in.pt")
    assert unread("in.pt") == {name: True}
