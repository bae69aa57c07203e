#!/usr/bin/env bash
# Every pin in constraints.txt has a wheel for macOS 14 on Apple silicon, and accepts Debian 12's Python 3.11.2.
set -euo pipefail
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# pip would choose dependencies for the system that it runs on, so it is given the pins alone.
python -m pip install --quiet --dry-run --ignore-installed --target "$scratch" --no-deps -r constraints.txt \
    --only-binary :all: --platform macosx_14_0_arm64 --python-version 3.11.2
echo "Every pin has a wheel for macOS 14 arm64 and Python 3.11.2."
