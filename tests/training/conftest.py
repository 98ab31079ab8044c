from contextlib import chdir

import pytest

from cvae_grounding.cli import main
from tests.datasets import write_flickr30k_store
from tests.training.runs import write_config


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    """On 11, 7 and 5 pictures: four processes divide no split, and the last batch holds one."""
    folder = tmp_path_factory.mktemp("tiny")
    return write_config(
        folder / "tiny.yaml", write_flickr30k_store(folder / "data", counts=(11, 7, 5))
    )


@pytest.fixture(scope="session")
def trained(config, tmp_path_factory):
    """A folder in which that config has run, unbroken. Tests must not change it."""
    with chdir(folder := tmp_path_factory.mktemp("trained")):
        assert main(["fit", "--config", str(config)]) == 0
    return folder
