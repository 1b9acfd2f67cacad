from tensorflow.python import pywrap_tfe
from tensorflow.python.ops.resource_variable_ops import ResourceVariable


class Momentum:
    def __init__(self, size):
        self.size = size
        self.slot = ResourceVariable("momentum", size)

    def update_step(self, variable):
        pywrap_tfe.TFE_Py_FastPathExecute(None, "Mul", None, 2 * self.size)
