"""These tests need LeRobot itself, so `make test-lerobot` runs them in its environment."""

import sys
from importlib.util import find_spec
from pathlib import Path

sys.path += [str(Path(__file__).parent), str(Path(__file__).parents[1] / "collect")]
collect_ignore_glob = [] if find_spec("lerobot") else ["test_*.py"]
