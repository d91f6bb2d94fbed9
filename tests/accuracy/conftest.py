import importlib

import pytest


@pytest.fixture(scope="session")
def oracle():
    """Imported only when a test runs, since quick runs collect these files without torch."""
    return importlib.import_module("tests.accuracy.oracle")


@pytest.fixture(scope="session")
def text(oracle, smollm2):
    return oracle.sample_text(smollm2, count=4, length=1024)
