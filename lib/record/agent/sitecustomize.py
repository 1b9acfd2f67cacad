"""Starts memlog's agent, and then whichever sitecustomize this one hides.

`memlog record` puts this folder first on PYTHONPATH, so any Python may load this file, 2.7 included.
"""

import os
import sys

if sys.version_info >= (3, 8):
    _loaded_before = set(sys.modules)
    try:
        import memlog_agent
    except ImportError:
        pass  # It was built without ctypes. The recorder tells of it, if it goes on to run TensorFlow.
    else:
        memlog_agent.install()
    # The script's folder is not on the search path yet. A module there must still win over one that the agent loaded.
    _folder = "." if sys.argv[0] in ("", "-", "-c", "-m") else os.path.dirname(os.path.realpath(sys.argv[0]))
    for _name in set(sys.modules) - _loaded_before:
        _stem = os.path.join(_folder, _name.partition(".")[0])
        if os.path.exists(_stem + ".py") or os.path.exists(_stem + "/__init__.py"):
            del sys.modules[_name]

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
