"""Makes eager ops write memory records where no trace would show them."""

import os
import sys

# Set by `record`: the allocators that it gets no trace of. "cpu", "all" or nothing.
UNTRACED = "MEMLOG_UNTRACED"


def log_eager_ops_if_untraced() -> bool:
    """TensorFlow runs an eager op as a small function, which writes no records. Run directly, it does.

    Returns False if it is too early to tell.
    """
    context = sys.modules["tensorflow.python.eager.context"].context_safe()
    # Asking for the devices any earlier would fix the settings that the script may yet change.
    if context is None or not context._initialized:
        return False
    untraced = os.environ.get(UNTRACED)
    run_as_function = getattr(sys.modules["tensorflow.python.pywrap_tfe"], "TFE_ContextSetRunEagerOpAsFunction", None)
    only_cpu = all(":CPU:" in device for device in context.devices())
    if run_as_function is not None and (untraced == "all" or (untraced == "cpu" and only_cpu)):
        run_as_function(context._handle, False)
    return True
