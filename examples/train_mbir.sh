#!/bin/sh
# The recipe of mbir's bundled weights, about an hour on two cores. docs/model-card.md lists the scans.
#
#   examples/train_mbir.sh CT_FOLDER RUN_FOLDER
#
# Run it in a clone. After an interruption, run it again, and it goes on where it was.
# A rerun differs a little: the bundled weights were told the blur of edges without a correction for noise.
set -eu
scans=$1 run=$2
export OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1  # one core learns, and the other makes the scans

awk -F, -v folder="$scans" '$2 == "train" { print folder "/" $1 }' "$scans/patients.csv" | tr '\n' '\0' |
    xargs -0 ctsdk train reconstructor -o "$run" --resume
cp "$run/model.json" "$run/weights.safetensors" plugins/ctsdk_recon/restorer/weights
