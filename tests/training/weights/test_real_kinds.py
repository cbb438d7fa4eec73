"""Raw and averaged weights as the real libraries save them."""

from pathlib import Path

import pytest
import torch

import explorer

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]


def kinds(path):
    return {one["path"].rpartition("/")[2]: one["kind"] for one in explorer.info(path).weights}


def fit(averaging):
    """Saves each epoch and then the end. Gives the raw bias that each epoch ended with."""
    import lightning

    biases = []

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.head = torch.nn.Linear(4, 2)

        def training_step(self, batch):
            return self.head(batch).square().mean()

        def on_train_epoch_end(self):
            biases.append(self.head.bias.tolist())
            self.trainer.save_checkpoint(f"{self.current_epoch}.ckpt")

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(max_epochs=5, callbacks=[averaging], enable_checkpointing=False, **quiet)
    trainer.fit(Module(), torch.utils.data.DataLoader(torch.randn(8, 4), 4))
    trainer.save_checkpoint("end.ckpt")
    return biases


def raw_bias(path):
    (raw,) = [one["path"] for one in explorer.info(path).weights if one["kind"] == "raw"]
    return explorer.open(path)[f"{raw}/head.bias"].numpy().tolist()


def test_lightnings_weight_averaging_swaps_the_names():
    from lightning.pytorch.callbacks import WeightAveraging

    biases = fit(WeightAveraging())
    assert kinds("3.ckpt") == {"state_dict": "averaged", "current_model_state": "raw"}
    assert raw_bias("3.ckpt") == biases[3]


def test_lightnings_swa_is_labelled_only_while_the_sets_differ():
    from lightning.pytorch.callbacks import StochasticWeightAveraging

    biases = fit(StochasticWeightAveraging(0.05, swa_epoch_start=3))
    assert kinds("0.ckpt") == {"state_dict": None, "average_model_state": None}
    assert kinds("3.ckpt") == {"state_dict": "raw", "average_model_state": "averaged"}
    assert raw_bias("3.ckpt") == biases[3]
    assert kinds("end.ckpt") == {"state_dict": None, "average_model_state": "averaged"}


def test_diffusers_average_is_known_whatever_its_folder_is_called():
    from diffusers import AutoencoderKL
    from diffusers.training_utils import EMAModel

    model = AutoencoderKL(block_out_channels=(4,), norm_num_groups=2)
    model.save_pretrained("run/vae")
    EMAModel(model.parameters(), model_cls=AutoencoderKL, model_config=model.config).save_pretrained(
        "run/slow"
    )
    torch.save(torch.optim.SGD(model.parameters(), 0.1).state_dict(), Path("run/optimizer.bin"))
    assert kinds("run/slow") == {"": "averaged"}
    assert kinds("run") == {"slow": "averaged", "vae": "raw"}
