import paddle
import pytest


@pytest.fixture(autouse=True)
def fresh_paddle_script():
    """Paddle numbers its layers from 0 in each test, as it does in a new process."""
    with paddle.utils.unique_name.guard():
        yield
