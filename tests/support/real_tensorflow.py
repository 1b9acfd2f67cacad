"""The Python whose TensorFlow the longer tests record."""

import os
import subprocess

PYTHON = os.environ["MEMLOG_PYTHON"]
IS_OLD = subprocess.check_output([PYTHON, "-c", "import tensorflow; print(tensorflow.__version__)"], text=True,
                                 stderr=subprocess.DEVNULL).startswith("2.13.")
