"""What a file's name says of its part in a run, gathered from every trainer."""

from pathlib import Path

import pytest

from explorer.training.files import names


@pytest.mark.parametrize(
    "path", ["run/last.pth", "run/models/net_g_5.pth", "run/training_states/5.state", "run/checkpoint-5/x.pt"]
)
def test_a_trainers_subfolder_belongs_to_the_run_above_it(path):
    assert names.run_folder_of(Path(path)) == Path("run")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rng_state_3.pth", True),
        ("random_states_0.pkl", True),
        ("global_step5/mp_rank_00_model_states.pt", True),
        ("pytorch_model_fsdp_0/", True),
        ("tokenizer.json", True),
        ("all_results.json", False),
        ("my_model.pt", False),
    ],
)
def test_only_the_files_that_a_resume_reads_are_needed(name, expected):
    assert names.is_needed_on_resume(name) is expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("model-00001-of-00002.safetensors", True),
        ("sampler.bin", True),
        ("latest", True),
        ("optimizer_0", True),
        ("latest.txt", False),
        ("config.json", False),
    ],
)
def test_only_a_runs_own_files_are_picked_up_on_resume(name, expected):
    assert names.is_picked_up_on_resume(name) is expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("zero_pp_rank_0_mp_rank_00_optim_states.pt", True),
        ("optim_world_size_2_rank_0.pt", True),
        # FSDP flattens and wraps the state on one rank too.
        ("optim_world_size_1_rank_0.pt", True),
        ("optimizer.pt", False),
    ],
)
def test_a_ranks_share_of_an_optimizer_is_known_by_its_name(name, expected):
    assert names.is_rank_file(name) is expected


@pytest.mark.parametrize(
    ("name", "preferred"), [("pytorch_model.bin", "model.safetensors"), ("model.safetensors", None)]
)
def test_a_loader_prefers_safetensors(name, preferred):
    assert names.preferred_over(name) == preferred
