"""How a location that the user typed is read and shown."""

import pytest

import explorer
from explorer.core.paths import as_location


@pytest.mark.parametrize(
    ("typed", "shown", "name"),
    [
        (" HTTPS://token@host:8/a%20b.pt?x=1#y ", "https://host:8/a%20b.pt", "a b.pt"),
        ("sftp://me:p@ss@host/runs/a.pt", "sftp://me@host/runs/a.pt", "a.pt"),
        ("hf://org/model@main/a.bin", "hf://org/model@main/a.bin", "a.bin"),
        ("s3://bucket/run#2/", "s3://bucket/run#2/", "run#2"),
        ("file:///runs/a%20b.pt", "/runs/a b.pt", "a b.pt"),
    ],
)
def test_a_location_is_shown_without_credentials(typed, shown, name):
    assert (str(as_location(typed)), as_location(typed).name) == (shown, name)


@pytest.mark.parametrize("typed", ["http:///a.pt", "sftp://me@:22/a.pt"])
def test_an_address_without_a_host_is_refused(typed):
    with pytest.raises(explorer.Refused, match="names no host"):
        as_location(typed)
