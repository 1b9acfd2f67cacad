import ctypes

from tensorflow.python.framework.ops import EagerTensor, log

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi))
CAPSULE_NAME = b"dltensor"
FIRST_WORD = ctypes.c_void_p()

log("I", "cpu_feature_guard.cc", "This binary is optimized.\nTo enable the following instructions: AVX2, rebuild it.")
log("W", "loader.cc", "No GPU was found.")


def TFE_Py_FastPathExecute(context, op, name, size):
    if size < 0:
        raise ValueError("a negative size")
    return EagerTensor(size)


def TFE_Py_Execute(context, device, op, inputs, attributes, outputs):
    return EagerTensor(inputs[0])


def TFE_NewContext():
    pass


def TFE_NewExecutor(is_asynchronous):
    pass


def TFE_ContextOptionsSetAsync(options, is_asynchronous):
    pass


def TFE_Py_TapeSetIsEmpty():
    return True


def TFE_ToDlpackCapsule(tensor):
    FIRST_WORD.value = tensor.address
    return new_capsule(ctypes.addressof(FIRST_WORD), CAPSULE_NAME, None)


def TFE_ContextAddFunction():
    pass
