import importlib

import pytest


@pytest.fixture(scope="session")
def oracle():
    """Imported only when a test runs, since quick runs collect these files without torch."""
    return importlib.import_module("tests.accuracy.oracle")
