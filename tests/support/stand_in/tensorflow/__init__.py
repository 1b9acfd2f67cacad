"""A stand-in for TensorFlow: the functions that the agent hooks, and an allocator that writes its trace."""

from tensorflow.python import pywrap_tfe
from tensorflow.python.client import pywrap_tf_session, session  # noqa: F401
from tensorflow.python.eager import context  # noqa: F401
from tensorflow.python.framework import constant_op, ops  # noqa: F401
from tensorflow.python.ops import resource_variable_ops  # noqa: F401


def op(name="MatMul", size=4096):
    """Runs an op whose result has this many bytes. It raises if that is negative."""
    return pywrap_tfe.TFE_Py_FastPathExecute(None, name, None, size)


def call(function, size=4096):
    return pywrap_tfe.TFE_Py_Execute(None, None, function.encode(), [size], None, 1)


class Dataset:
    """Like the real one, it runs an op to find that it has ended."""

    def __init__(self, length):
        self.length = length

    def __iter__(self):
        self.left = self.length
        return self

    def __next__(self):
        batch = op("IteratorGetNext")
        if self.left == 0:
            raise StopIteration
        self.left -= 1
        return batch
