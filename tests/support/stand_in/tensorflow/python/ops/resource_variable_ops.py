from types import SimpleNamespace

from tensorflow.python import pywrap_tfe


class ResourceVariable:
    def __init__(self, name, size):
        self._init_from_args(name, size)

    def _init_from_args(self, name, size):
        self._handle_name = name + ":0"
        self._shape = SimpleNamespace(num_elements=lambda: size // 4)
        self._dtype = SimpleNamespace(size=4)
        self._value = pywrap_tfe.TFE_Py_FastPathExecute(None, "Fill", None, size)


class UninitializedVariable:
    def __init__(self):
        pass
