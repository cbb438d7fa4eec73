"""Folders of paddle.distributed.save_state_dict open whole, and take edits that load_state_dict resumes."""

import pickle
import random
from itertools import pairwise
from pathlib import Path

import numpy as np
import paddle
import paddle.distributed as dist
import pytest
import torch
from paddle.distributed.flex_checkpoint.dcp.metadata import LocalTensorIndex, LocalTensorMetadata, Metadata

import explorer
from explorer.edits.apply import apply_edits
from explorer.edits.casting import CastWeights
from explorer.edits.renaming import Rename
from explorer.edits.shaping import Drop
from explorer.output.saving.parts import changed_files
from tests.paddle_runs import masters_of, saved_with, trained

WHOLE = np.arange(60, dtype="float32").reshape(6, 10)


def save_ranks(folder, ranks, save=0, names=None):
    """Each rank has {key: (whole, corner, shape, run)}. A piece that several have is saved as replicas."""
    index, copies = Metadata({}, {}, {}), {}
    for rank, pieces in enumerate(ranks):
        file, saved = f"{rank}_{save}.distcp", {}
        for key, (whole, corner, shape, run) in pieces.items():
            block = whole[tuple(slice(at, at + length) for at, length in zip(corner, shape, strict=True))]
            saved[key] = paddle.to_tensor(block.ravel()[slice(*run)] if run else block.copy())
            saved[key].name = (names or {}).get(key, key)
            piece = LocalTensorMetadata(corner, shape, "float32", whole.shape, bool(run), run)
            replica = copies[key, piece] = copies.get((key, piece), -1) + 1
            if not replica:
                index.state_dict_metadata.setdefault(key, []).append(piece)
            index.storage_metadata[LocalTensorIndex(key, corner, bool(run), run, replica or None, shape)] = (
                file
            )
            index.flat_mapping[key] = tuple(key.split(".", 1))
        paddle.save(saved, f"{folder}/{file}")
    paddle.save(index, f"{folder}/{save}.metadata")


def by_rows(whole=WHOLE, key="model.fc.weight"):
    return [{key: (whole, (row, 0), (3, 10), None)} for row in (0, 3)]


def random_ranks(seed):
    """A grid of blocks, of which some are cut again into runs."""
    draw = random.Random(seed)
    shape = tuple(draw.randint(2, 7) for _ in range(draw.randint(1, 3)))
    whole = np.random.default_rng(seed).normal(size=shape).astype("float32")

    def spans(length):
        return list(pairwise(sorted({0, length, draw.randint(0, length)})))

    blocks = [((), ())]
    for length in shape:
        cuts = spans(length)
        blocks = [((*corner, low), (*size, high - low)) for corner, size in blocks for low, high in cuts]
    pieces = [
        (whole, corner, size, run)
        for corner, size in blocks
        for run in (spans(int(np.prod(size))) if draw.random() < 0.4 else [None])
    ]
    draw.shuffle(pieces)
    return whole, [{"model.fc.weight": piece} for piece in pieces]


def values(path, key="model/fc.weight", **how):
    with explorer.open(path, **how) as checkpoint:
        return checkpoint[key].numpy()


@pytest.mark.parametrize("seed", range(12))
def test_blocks_and_flat_runs_make_the_whole_tensor(seed):
    whole, ranks = random_ranks(seed)
    save_ranks("run", ranks)
    assert np.array_equal(values("run"), whole)


@pytest.mark.parametrize("seed", range(6))
def test_an_edit_is_cut_into_the_same_pieces(seed):
    whole, ranks = random_ranks(seed)
    save_ranks("run", ranks)
    saved_with("run", "out", CastWeights("float16"))
    assert np.array_equal(values("out"), whole.astype("float16"))


@pytest.mark.parametrize("name", ["run/0.metadata", "run/1_0.distcp"])
def test_any_of_its_files_opens_the_checkpoint(name):
    save_ranks("run", by_rows())
    assert np.array_equal(values(name), WHOLE)


def test_the_index_of_an_early_version_gives_the_shape_by_its_pieces():
    save_ranks("run", by_rows())
    index = paddle.load("run/0.metadata")
    for record in (*index.state_dict_metadata["model.fc.weight"], *index.storage_metadata):
        kept = ("global_offset", "tensor_key" if isinstance(record, LocalTensorIndex) else "local_shape")
        for field in vars(record).keys() - kept:
            del vars(record)[field]
    Path("run/0.metadata").write_bytes(pickle.dumps(index))
    assert np.array_equal(values("run"), WHOLE)


def test_a_folder_opens_as_its_newest_save_and_an_index_as_its_own():
    save_ranks("run", by_rows(), save=9)
    save_ranks("run", by_rows(-WHOLE), save=10)
    assert np.array_equal(values("run"), -WHOLE)
    assert np.array_equal(values("run/9.metadata"), WHOLE)
    assert explorer.info("run")["unread"] == []


DAMAGE = {
    "missing": Path.unlink,
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-40]),
    "another save's": lambda path: paddle.save({"model.fc.weight": paddle.ones([2, 2])}, str(path)),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("file", ["1_0.distcp", "0.metadata"])
def test_a_missing_or_damaged_file_is_named(ckpt, file, damage):
    save_ranks("run", by_rows())
    DAMAGE[damage](Path("run", file))
    assert file in ckpt("info", "run", status=2).err
    assert file in ckpt("check", "run", status=1).out


def test_salvage_gives_the_tensors_that_a_lost_rank_had_no_part_of():
    first, second = by_rows()
    save_ranks("run", [first | {"model.fc.bias": (WHOLE[0], (0,), (10,), None)}, second])
    Path("run/1_0.distcp").unlink()
    with explorer.open("run", salvage=True) as checkpoint:
        assert list(checkpoint) == ["model/fc.bias"]


def test_pieces_that_leave_a_gap_are_refused():
    save_ranks("run", by_rows()[1:])
    with pytest.raises(explorer.Unreadable, match="do not fill"):
        explorer.open("run")


def test_an_index_cannot_name_a_file_outside_its_folder():
    save_ranks("run", by_rows())
    index = paddle.load("run/0.metadata")
    index.storage_metadata = dict.fromkeys(index.storage_metadata, "../0_0.distcp")
    paddle.save(index, "run/0.metadata")
    with pytest.raises(explorer.Unreadable, match="outside its own folder"):
        explorer.open("run")


def test_check_finds_replicas_that_differ(ckpt):
    save_ranks("run", by_rows() + by_rows(WHOLE + 1))
    assert "not the same in 2_0.distcp as in 0_0.distcp" in ckpt("check", "run", status=1).out


def test_an_edit_reaches_every_replica():
    save_ranks("run", by_rows() + by_rows())
    saved_with("run", "out", CastWeights("float16"))
    assert paddle.load("out/3_0.distcp")["model.fc.weight"].dtype == paddle.float16


def test_stages_that_number_their_layers_alike_do_not_tie_them():
    ranks = [{f"model.fc{stage}.weight": (WHOLE + stage, (0, 0), (6, 10), None)} for stage in (0, 1)]
    save_ranks("run", ranks, names=dict.fromkeys(("model.fc0.weight", "model.fc1.weight"), "linear_0.w_0"))
    explorer.export("run", "out.pth", weights_only=True)
    assert np.array_equal(torch.load("out.pth")["fc1.weight"], (WHOLE + 1).T)


def test_only_the_files_that_hold_a_change_are_rewritten():
    first, second = by_rows()
    save_ranks("run", [first, second | {"model.fc.bias": (WHOLE[0], (0,), (10,), None)}])
    with explorer.open("run") as checkpoint:
        files = changed_files(apply_edits(checkpoint, [Drop(("fc.bias",))]))
    assert sorted(path.name for path in files) == ["0.metadata", "1_0.distcp"]


def states(model, optimizer, is_sharded):
    if is_sharded:
        weights = model.sharded_state_dict()
        return {"model": weights, "optimizer": optimizer.sharded_state_dict(weights)}
    buffers = {key: value for key, value in optimizer.state_dict().items() if key != "LR_Scheduler"}
    return {"model": model.state_dict(), "optimizer": buffers}


def load_with_paddle(state, folder):
    """It takes only a flat dict, and remembers what it found at each path."""
    flat = {f"{part}.{key}": value for part, held in state.items() for key, value in held.items()}
    dist.load_state_dict(flat, str(Path(folder).absolute()))


@pytest.mark.parametrize("is_sharded", [False, True])
def test_paddle_loads_reset_momentum(is_sharded):
    model, optimizer = trained()
    dist.save_state_dict(states(model, optimizer, is_sharded), "run")
    explorer.edit("run", "out", reset_momentum="fc1.*")
    load_with_paddle(states(model, optimizer, is_sharded), "out")
    moments = [value for key, value in optimizer.state_dict().items() if "moment1" in key]
    assert [bool(value.numpy().any()) for value in moments] == [False, False, True, True, True, True]


def test_paddle_loads_renamed_and_cast_weights_from_the_ranks_pieces():
    save_ranks("run", by_rows())
    saved_with("run", "out", Rename((("fc.", "head."),)), CastWeights("bfloat16"))
    loaded = {"model": {"head.weight": paddle.zeros([6, 10], "bfloat16")}}
    load_with_paddle(loaded, "out")
    assert np.array_equal(loaded["model"]["head.weight"].astype("float32"), WHOLE)


def test_state_that_goes_by_the_weights_keys_is_renamed_with_them():
    dist.save_state_dict(states(*trained(dtype="bfloat16"), is_sharded=True), "run")
    saved_with("run", "out", Rename((("fc1.", "stem."),)))
    keys = paddle.load("out/0.metadata").state_dict_metadata.keys()
    assert {"model.stem.bias", "optimizer.stem.bias.moment1_0", "optimizer.stem.bias.w_0"} <= keys


@pytest.mark.parametrize("is_sharded", [False, True])
def test_its_master_weights_become_torchs_weights(is_sharded):
    model, optimizer = trained(dtype="bfloat16")
    dist.save_state_dict(states(model, optimizer, is_sharded), "run")
    explorer.export("run", "out.pth", set={"lr": 0.1})
    assert np.array_equal(
        torch.load("out.pth")["model"]["fc2.weight"], masters_of(model, optimizer)["fc2.weight"].T
    )


def test_an_export_keeps_bfloat16_and_the_internal_names():
    model, _ = trained(dtype="bfloat16")
    dist.save_state_dict(model.state_dict(), "run")
    explorer.export("run", "out.pdparams")
    weight = paddle.load("out.pdparams")["fc2.weight"]
    assert (weight.name, weight.dtype) == ("linear_1.w_0", paddle.bfloat16)


def test_its_tensors_pickle_for_a_cluster():
    save_ranks("run", by_rows() + by_rows())
    with explorer.open("run") as checkpoint:
        assert np.array_equal(pickle.loads(pickle.dumps(checkpoint["model/fc.weight"])).numpy(), WHOLE)
