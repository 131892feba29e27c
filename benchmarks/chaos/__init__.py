"""Tasks through a mesh that is being broken, and a check of its promises.

docs/explanation/guarantees.md gives the method.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "deploy" / "local"))
