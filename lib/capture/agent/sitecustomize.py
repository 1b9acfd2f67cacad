"""Starts memlog's agent, and then whichever sitecustomize this one hides.

`memlog record` puts this folder first on PYTHONPATH, so any Python may load this file, 2.7 included.
"""

import os
import sys

if sys.version_info >= (3, 8):
    try:
        import memlog_agent
    except ImportError:
        pass  # It was built without ctypes. The recorder tells of it, if it goes on to run TensorFlow.
    else:
        memlog_agent.install()

_own_module = sys.modules.pop(__name__)
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
try:
    __import__(__name__)
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
finally:
    # The import that is running this file fails unless it finds a module under its name.
    sys.modules.setdefault(__name__, _own_module)
