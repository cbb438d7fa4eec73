"""An adapter on a server is merged as a local one is, and a listing does not download it."""

import pytest
from safetensors.torch import load_file

import explorer
from tests.adapters import factors, save_adapter, save_base
from tests.support import assert_same


@pytest.mark.parametrize("named", ["adapter/", "adapter/adapter_model.safetensors"])
def test_a_url_merges_as_a_local_copy_does(named, server):
    save_base()
    save_adapter(factors())
    explorer.export("base", "local.safetensors", lora="adapter=0.5")
    explorer.export("base", "remote/", lora=f"{server.url}/{named}=0.5")
    assert_same(load_file("remote/model.safetensors"), load_file("local.safetensors"))


def test_the_sizes_of_the_changes_are_fetched_only_when_asked_for(server):
    save_adapter(factors())
    url = f"{server.url}/adapter/adapter_model.safetensors"
    assert explorer.info(url).adapter["layers"][0]["change"] is None
    assert explorer.info(url, layers=True).adapter == explorer.info("adapter").adapter
