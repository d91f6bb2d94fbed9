import pytest
from chat_oracle import start_driver


@pytest.fixture(scope="module")
def driver(build_dir):
    with start_driver(build_dir) as running:
        yield running
