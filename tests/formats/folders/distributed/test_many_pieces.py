"""A save of very many pieces is listed without them. No result comes before they have been checked."""

import pickle
import shutil
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp

import explorer
from explorer.core.errors import Refused, Unreadable
from explorer.formats.folders.distributed import rank_reader, reader
from explorer.formats.folders.pieces import Deferred
from tests.formats.folders.distributed.saving import Run, as_rank, rank_path, share
from tests.formats.folders.distributed.test_rank_files import change, save_ranks
from tests.support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def any_pieces_are_many(monkeypatch):
    for module in (rank_reader, reader):
        monkeypatch.setattr(module, "MANY_PIECES", 0)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verl")
    return folder, Run().save_as_verl(folder)


@pytest.fixture
def run(saved):
    shutil.copytree(saved[0], "run")
    return saved[1]


def test_a_listing_parses_only_the_first_ranks_sharded_files(run, monkeypatch):
    parsed, read_rank = [], rank_reader._read_rank
    monkeypatch.setattr(rank_reader, "_read_rank", lambda file: parsed.append(file.path) or read_rank(file))
    explorer.info("run")
    assert [path.name for path in parsed] == [rank_path("extra_state", rank).name for rank in (1, 2)]


def test_an_export_is_what_one_process_would_have_saved(run):
    explorer.export("run", "out.pt")
    assert_same(torch.load("out.pt")["optimizer"], run.optimizer.state_dict())


def test_tied_weights_stay_tied():
    save_ranks((2,), lambda _, mesh: dict.fromkeys("ab", share(torch.ones(4), mesh)))
    opened = explorer.open("run")
    assert opened["a"].identity == opened["b"].identity


def test_each_ranks_own_state_is_kept_beside_the_weights():
    save_ranks((2,), lambda rank, mesh: {"w": share(torch.ones(4), mesh), "rng": rank})
    assert explorer.open("run")["rng"] == [0, 1]


def test_a_tensor_can_be_sent_to_another_process(run):
    sent = pickle.loads(pickle.dumps(explorer.open("run")["model/head.weight"]))
    assert sent.numpy().tolist() == run.model.head.weight.tolist()


@pytest.mark.parametrize("edit", [{"peak_lr": 0.1}, {"reset_momentum": "head.*"}, {"set": {"amsgrad": True}}])
def test_editing_the_ranks_equals_editing_their_export(edit, run):
    explorer.export("run", "whole.pt")
    explorer.edit("whole.pt", "edited.pt", **edit)
    explorer.edit("run", "out", **edit)
    assert explorer.diff("out", "edited.pt").same


@pytest.fixture
def apart(run):
    change(rank_path("optim", 2), lambda held: held["param_groups"][1].update(lr=0.5))


def test_a_check_finds_ranks_with_different_rates(apart, ckpt):
    assert "error: optimizer/param_groups/1/lr" in ckpt("check", "run", status=1).out


def test_an_edit_that_leaves_ranks_at_different_rates_is_refused(apart):
    with pytest.raises(Refused, match="rank 2"):
        explorer.edit("run", "out", base_decay=0.1)


@pytest.fixture
def copied_over(run):
    shutil.copy(rank_path("model", 0), rank_path("model", 1))


def test_a_check_names_a_file_that_does_not_belong(copied_over, ckpt):
    assert "rank_1.pt holds what rank 0 saved" in ckpt("check", "run", status=1).out


def test_no_tensor_is_read_beside_a_file_that_does_not_belong(copied_over):
    opened = explorer.open("run")
    for key in ("model/head.weight", "model/head.bias"):
        with pytest.raises(Unreadable, match="holds what rank 0 saved"):
            opened[key].numpy()


def test_a_half_written_rank_is_named_at_once(run):
    path = rank_path("model", 1)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(Unreadable, match=rf"{path.name} is cut short"):
        explorer.open("run")


@pytest.fixture
def two_pieces():
    """The index of both ranks, made of the one that each saved."""
    for rank in range(2):
        with as_rank(rank, (2,)) as mesh:
            dcp.save({"w": share(torch.arange(4.0), mesh)}, checkpoint_id="run", use_collectives=False)
    whole, other = (pickle.loads(Path(f"run/__{rank}.metadata").read_bytes()) for rank in range(2))
    whole.state_dict_metadata["w"].chunks += other.state_dict_metadata["w"].chunks
    whole.storage_data |= other.storage_data
    return whole


def test_a_distributed_tensor_is_put_together_when_it_is_read(two_pieces):
    Path("run/.metadata").write_bytes(pickle.dumps(two_pieces))
    tensor = explorer.open("run")["w"]
    assert type(tensor) is Deferred
    assert tensor.numpy().tolist() == [0, 1, 2, 3]


def test_a_check_finds_pieces_that_do_not_fill_their_tensor(two_pieces, ckpt):
    two_pieces.state_dict_metadata["w"].size = torch.Size([5])
    Path("run/.metadata").write_bytes(pickle.dumps(two_pieces))
    assert "do not fill its shape" in ckpt("check", "run", status=1).out
