#!/usr/bin/env bash
# wheel.sh KIT [ENVIRONMENT ...]
# Installs the wheel without constraints.txt in each environment, and uses it there as a new user would.
set -euo pipefail
kit=$(cd "$1" && pwd)
shift
checkout=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH

python -m build --wheel --outdir "$scratch/dist" "$checkout" >/dev/null 2>"$scratch/log" || { cat "$scratch/log"; exit 1; }
wheel=$(echo "$scratch"/dist/*.whl)

install() { # Python version, then what is installed beside the wheel
    if command -v "python$1" >/dev/null && "python$1" -c '' 2>/dev/null; then
        "python$1" -m venv "$prefix"
    else
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "python=$1" pip >/dev/null
    fi
    "$prefix/bin/python" -m pip install --quiet --root-user-action=ignore --only-binary :all: "$wheel" "${@:2}"
}

lower_bounds() {
    python - "$checkout/pyproject.toml" <<'PYTHON'
import sys, tomllib
with open(sys.argv[1], "rb") as file:
    print(*(line.split(",")[0].replace(">=", "==") for line in tomllib.load(file)["project"]["dependencies"]))
PYTHON
}

use() {
    export PATH=$prefix/bin:$PATH
    corrnb --version
    python -m pip list 2>/dev/null | grep -E '^(av|numpy|opencv-python-headless|pandas) ' | xargs echo "$(python -V)"
    corrnb init >/dev/null
    python "$checkout/tests/installs/record.py" outputs/runs/pi05_policy/pi05_recorded
    papermill nbs/build.ipynb -p dataset corr_v1 >built.txt 2>&1 || { cat built.txt; exit 1; }
    grep "Totals: 1 simulated episode from 1 run" built.txt
    if grep -E "ERROR|Warning" built.txt; then exit 1; fi
    test -s outputs/datasets/corr_v1/report/build.html

    corrnb build --dataset real --runs-root "$kit/real/runs" | grep Totals
    test -s outputs/datasets/real/report/build.html
    test -s outputs/datasets/real/report/build.ipynb
    python "$kit/check.py" outputs/datasets/real "$kit/real/expected"

    status=0 # No extra is installed, so a command that needs one must say how to get it.
    corrnb probe 2>refusal.txt || status=$?
    test "$status" = 2
    grep -q "pip install" refusal.txt
}

(($#)) || set -- newest openpi lerobot oldest
for environment; do
    echo "The wheel: $environment"
    prefix=$scratch/$environment
    case $environment in
    newest) install 3.14 ;; # simplejpeg has no wheel for a later Python.
    openpi) install 3.11 openpi-client ;;
    lerobot) install 3.12 'av>=15,<16' 'numpy>=2,<2.3' ;;
    oldest) install 3.11 $(lower_bounds) ;;
    *) echo "There is no environment $environment. Name newest, openpi, lerobot or oldest." >&2 && exit 2 ;;
    esac
    mkdir "$prefix-user"
    (
        cd "$prefix-user"
        use
    )
done
