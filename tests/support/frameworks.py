"""The Pythons in which the tests of a real framework run. MEMLOG_OLDER_PYTHON is optional."""

import os

import pytest

PYTHONS = {name: os.environ[variable] for name, variable in [("new", "MEMLOG_PYTHON"), ("old", "MEMLOG_OLDER_PYTHON")]
           if os.environ.get(variable)}


def pytest_configure(config):
    config.addinivalue_line("markers", "core: CI runs it")


@pytest.fixture(params=PYTHONS)
def python(request):
    return PYTHONS[request.param]
