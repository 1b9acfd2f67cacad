from types import SimpleNamespace

from tensorflow.python import pywrap_tfe

_context = SimpleNamespace(_visible_device_list=[])


def start(*device_types):
    _context._visible_device_list = [SimpleNamespace(device_type=each) for each in device_types]
    pywrap_tfe.TFE_NewContext()
