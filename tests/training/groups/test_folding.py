"""Equal groups share a row."""

import torch


def test_many_groups_are_listed_in_one_row_for_each_setting(ckpt):
    groups = [{"params": [torch.ones(1)], "lr": 0.2 if number % 2 else 0.1} for number in range(40)]
    torch.save({"optimizer": torch.optim.SGD(groups).state_dict()}, "in.pt")
    rows = [line.split()[:3] for line in ckpt("info", "in.pt").out.splitlines() if "…" in line]
    assert rows == [["0,2,4,6,8,10,12,14,16,…", "20", "0.1"], ["1,3,5,7,9,11,13,15,17,…", "20", "0.2"]]
