"""What the end-to-end, browser and TensorFlow tests share."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "support"))
