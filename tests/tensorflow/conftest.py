"""MEMLOG_PYTHON must have TensorFlow, pytest and nbconvert. MEMLOG_OLDER_PYTHON may be one with Keras 2."""

import os

import pytest

PYTHONS = {name: os.environ[variable] for name, variable in [("new", "MEMLOG_PYTHON"), ("old", "MEMLOG_OLDER_PYTHON")]
           if os.environ.get(variable)}


def pytest_configure(config):
    config.addinivalue_line("markers", "core: CI runs it")


@pytest.fixture(params=PYTHONS)
def python(request):
    return PYTHONS[request.param]
