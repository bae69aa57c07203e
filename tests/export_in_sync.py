"""Fail unless corrnb/ is exactly what the notebooks export. The export is made in a temporary copy."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def modules(package):
    return {path.relative_to(package): path.read_bytes() for path in package.rglob("*.py") if path.name != "_modidx.py"}


with tempfile.TemporaryDirectory() as tmp:
    shutil.copytree(ROOT / "nbs", Path(tmp, "nbs"))
    shutil.copy(ROOT / "pyproject.toml", tmp)
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=tmp, check=True)
    fresh, kept = modules(Path(tmp, "corrnb")), modules(ROOT / "corrnb")

if stale := sorted(str(path) for path in fresh.keys() | kept.keys() if fresh.get(path) != kept.get(path)):
    sys.exit(
        f"corrnb/ differs from nbs/ in {', '.join(stale)}. Run `make export`; delete a module whose notebook is gone."
    )
print(f"{len(kept)} modules match their notebooks.")
