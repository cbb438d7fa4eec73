"""A web server lists nothing, so the files of a model folder are asked for by name."""

import pytest

import explorer
from tests.hugging_face import files_in, language_model, pipeline


@pytest.mark.parametrize(
    ("make", "named"),
    [(language_model, ""), (language_model, "model.safetensors"), (pipeline, "model_index.json")],
)
def test_a_url_gives_the_same_folder_as_a_local_copy(make, named, server):
    explorer.export(make("m"), "local/")
    explorer.export(f"{server.url}/m/{named}", "remote/")
    assert files_in("remote") == files_in("local")
