"""MEMLOG_PYTHON must have TensorFlow, pytest and nbconvert. MEMLOG_OLDER_PYTHON may be one with Keras 2."""

from frameworks import pytest_configure, python  # noqa: F401
