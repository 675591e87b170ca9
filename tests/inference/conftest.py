import pytest

from jrcnn.data.resizing import Resize
from jrcnn.inference.model_file import TrainedModel, write_model
from tests.helpers import tiny_model, tiny_params


@pytest.fixture(scope="package")
def trained():
    model = tiny_model()
    return TrainedModel(model.config, Resize(48, 80), ("cat", "犬", "<b>"), tiny_params(model))


@pytest.fixture(scope="package")
def model_file(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    write_model(path, trained)
    return path
