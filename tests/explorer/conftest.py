import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))  # For arms.py, and lab.py, which the benchmark uses too.
