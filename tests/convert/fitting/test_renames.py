"""A number that a rename spells out says where a layer goes."""

import pytest
import torch

import explorer


def fitted(source, target, rename):
    """For each of the target's layers, the source's layer that it got, or None."""
    for path, names, start in (("in.pth", source, 1), ("like.pth", target, -99)):
        layers = enumerate(names.split(), start)
        torch.save({f"{name}.weight": torch.full((4, 4, 3), float(at)) for at, name in layers}, path)
    explorer.export("in.pth", "out.pth", like="like.pth", rename=rename, missing="template")
    by_value = dict(enumerate(source.split(), 1))
    return [by_value.get(int(one.max())) for one in torch.load("out.pth").values()]


@pytest.mark.parametrize(
    ("source", "target", "rename", "wanted"),
    [
        ("0 1", "0 1 2", {"0.*": "1.*", "1.*": "2.*"}, [None, "0", "1"]),
        ("h.0.a h.0.b", "h.0.a h.0.b h.1.a h.1.b", {"h.0": "h.1"}, [None, None, "h.0.a", "h.0.b"]),
        ("0 2", "0 3", {"0.*": "3.*"}, ["2", "0"]),
        ("h.0.0 h.1.0", "h.0.0 h.0.1 h.1.0 h.1.1", {"h.*.0": "h.*.1"}, [None, "h.0.0", None, "h.1.0"]),
    ],
)
def test_a_typed_number_is_obeyed(source, target, rename, wanted):
    assert fitted(source, target, rename) == wanted


def test_numbers_that_a_rename_only_carries_along_may_have_shifted():
    assert fitted("0 1 2", "net.1 net.2 net.3", {"*": "net.*"}) == ["0", "1", "2"]
