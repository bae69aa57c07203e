#!/usr/bin/env bash
# Each list in surfaces/ is what its commit really offered, so nobody can mend the test by editing the list.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for list in "$here"/surfaces/*.txt; do
    commit=$(basename "$list" .txt)
    mkdir "$scratch/$commit"
    git -C "$here/../.." archive "$commit" | tar -x -C "$scratch/$commit"
    PYTHONPATH=$scratch/$commit python "$here/surface.py" | diff "$list" -
    echo "surfaces/$commit.txt is what that commit offered."
done
