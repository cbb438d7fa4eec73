"""The picture of a run, and its curves."""

from pathlib import Path

import torch
from safetensors.torch import save_file

from explorer.analysis.history.listing import list_run
from explorer.analysis.history.run_history import RunHistory
from explorer.analysis.history.run_map import run_map
from explorer.core.progress import Progress
from explorer.documents.run_curves import metric_curves, read_log
from tests.analysis.runs import read_the_rest, trainer_run, write_trainer_state


def read(folder):
    run = RunHistory()
    run.update(list_run(Path(folder).absolute(), Progress()))
    run.wants_diagnosis = True
    read_the_rest(run)
    return run


def test_a_deep_model_fits_in_a_few_rows_in_the_order_of_its_blocks():
    names = [f"model.layers.{block}.{layer}.weight" for block in range(24) for layer in ("attn", "mlp")]
    for step in (1, 2):
        save_file({name: torch.full([2, 2], float(step)) for name in names}, f"step_{step}.safetensors")
    run = read(".")
    drawn = run_map(run.diagnosis, run.movements, "blocks", "previous")
    assert drawn.map.panels[0].rows == [f"layers.{block}–{block + 1}" for block in range(0, 24, 2)]
    assert set(drawn.figures.values()) == {1}


def test_a_trainers_loss_is_plotted_from_its_whole_log():
    log = [{"step": step, "loss": 1 / step, "total_flos": 1e9} for step in (1, 2, 3, 4)]
    write_trainer_state(trainer_run(2, 4), 4, log)
    run = read("run")
    assert run.metric_names == ["loss"]
    assert metric_curves(run, "loss", read_log(run.line)).steps == [1, 2, 3, 4]


def test_the_head_of_sorted_keys_comes_last():
    names = ["lm_head", "model.embed_tokens", "model.layers.0.mlp", "model.layers.1.mlp"]
    for step in (1, 2):
        save_file(
            {f"{name}.weight": torch.full([2, 2], 1.0 * step) for name in names}, f"step_{step}.safetensors"
        )
    run = read(".")
    assert run_map(run.diagnosis, run.movements, "layers", "previous").map.panels[0].rows[-1] == "lm_head"
