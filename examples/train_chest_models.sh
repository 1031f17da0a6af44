#!/bin/sh
# The recipe of the bundled weights, about two and a half hours on one core. docs/model-card.md lists the scans.
#
#   examples/train_chest_models.sh CT_FOLDER RUN_FOLDER
#
# Run it in a clone. After an interruption, run it again, and it goes on where it was.
set -eu
scans=$(cd "$1" && pwd) run=$2
data=$run/chest.zarr
export OMP_NUM_THREADS=1  # as the bundled weights were made; sums round differently with more threads, or another CPU

# Nine `train` patients, whom version 0.1.0 never saw, are set aside at first.
if [ ! -d "$data" ]; then
    mkdir -p "$run/scans"
    ln -sf "$scans"/*.nii.gz "$run/scans"
    sed -E '/^(LCTSC-Test-S1-(10[1-4]|20[12])|LIDC-IDRI-0(013|293|306))/s/,train,/,validation,/' \
        "$scans/patients.csv" > "$run/scans/patients.csv"
    ctsdk prepare "$run/scans" -o "$data"
fi

# The generators start from the weights of version 0.1.0, which this file made as it was in that commit.
mkdir -p "$run/released"
git archive b59add1:plugins/ctsdk_xray2ct/weights | tar -x -C "$run/released"

# Without the nine. Settings were chosen on them, and the ranges are calibrated on them.
python -m ctsdk.chest.outliner.training "$data" "$run/outliner-first" --steps 1500
ctsdk train generator "$data" --plugin unet --preset refine --set unet.steps=1000 --set unet.validate_every=1000 \
    --use "$run/released/unet" -o "$run/unet-first" --resume
ctsdk train generator "$data" --preset refine --set gpt.steps=50 --use "$run/released/vqgan" --use "$run/unet-first" \
    --use "$run/released/gpt" -o "$run/gpt-first" --resume
python benchmarks/chest_ranges.py "$data" --model "$run/gpt-first" --outliner "$run/outliner-first" \
    -o ctsdk/chest/uncertainty.json

# With all 25. The accuracy is the unet's, so it gets the most steps; the gpt only has to get used to it.
python -m ctsdk.chest.outliner.training "$data" "$run/outliner" --steps 2500 --start "$run/outliner-first"
ctsdk train generator "$data" --plugin unet --preset long --set unet.steps=1500 --use "$run/unet-first" \
    -o "$run/unet" --resume
ctsdk train tokenizer "$data" --preset long --use "$run/released/vqgan" -o "$run/vqgan" --resume
ctsdk train generator "$data" --preset long --set gpt.steps=250 --use "$run/vqgan" --use "$run/unet" \
    --use "$run/gpt-first" -o "$run/gpt" --resume

bundle() { cp "$run/$1/model.json" "$run/$1/weights.safetensors" "$2"; }
bundle outliner ctsdk/chest/outliner/weights
for model in vqgan unet gpt; do bundle "$model" "plugins/ctsdk_xray2ct/weights/$model"; done
ctsdk evaluate generator "$data" --plugin gpt --plugin unet
