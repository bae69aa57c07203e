#!/usr/bin/env bash
# Creates the environment in $2 that reads format $1. LeRobot's pins fit neither ours nor its own other release's.
# conda-forge supplies the builds of torch and torchvision that need no GPU libraries.
set -euo pipefail
command -v micromamba >/dev/null || { echo "make interop needs micromamba on the PATH." >&2; exit 2; }
prefix=$PWD/$2
create() { rm -rf "$prefix" && micromamba create -q -y -p "$prefix" -c conda-forge pip "$@"; }
install() { "$prefix/bin/python" -m pip install --quiet --root-user-action=ignore "$@"; }

case $1 in
v2.1)
    create python=3.11 'pytorch=2.7.*=cpu*' torchvision=0.22 datasets=3.6 'av>=14.2' jsonlines einops deepdiff \
        termcolor 'huggingface_hub<1'
    install --no-deps lerobot==0.3.3
    ;;
v3)
    create python=3.12 'pytorch=2.10.*=cpu*' torchvision=0.25 torchcodec=0.10
    install 'lerobot[training]==0.7.1'
    ;;
esac
