"""The shape of the source tree. import-linter holds the direction of its imports."""

from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent
MAX_MODULES = 16


def test_no_source_folder_has_too_many_modules_to_take_in():
    modules = {path.resolve() for top in ("services", "shared", "src") for path in (ROOT / top).rglob("*.py")}
    counts = Counter(module.parent for module in modules)

    assert counts
    assert {str(folder): count for folder, count in counts.items() if count > MAX_MODULES} == {}
