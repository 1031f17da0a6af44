#!/bin/sh
# The recipe of the bundled weights, about three and a half hours on one core. docs/model-card.md lists the scans.
#
#   examples/train_chest_models.sh CT_FOLDER RUN_FOLDER
#
# Run it again after an interruption, and it goes on where it was.
set -eu
scans=$1 run=$2
data=$run/chest.zarr
export OMP_NUM_THREADS=1  # as the bundled weights were made; sums round differently with more threads

[ -d "$data" ] || ctsdk prepare "$scans" -o "$data"

# Two `train` patients are held out of these, and settings were chosen on them.
ctsdk train tokenizer "$data" -o "$run/vqgan" --resume
ctsdk train generator "$data" --plugin unet -o "$run/unet-first" --resume
ctsdk train generator "$data" --use "$run/vqgan" --use "$run/unet-first" -o "$run/gpt-first" --resume

# With so few patients, those two are worth adding.
ctsdk train generator "$data" --plugin unet --preset refine --use "$run/unet-first" -o "$run/unet-second" --resume
ctsdk train generator "$data" --preset refine --use "$run/vqgan" --use "$run/unet-second" --use "$run/gpt-first" \
    -o "$run/gpt-second" --resume

# The accuracy is the unet's, so it gets the most steps; the gpt only has to get used to it.
ctsdk train generator "$data" --plugin unet --preset long --use "$run/unet-second" -o "$run/unet" --resume
ctsdk train generator "$data" --preset refine --use "$run/vqgan" --use "$run/unet" --use "$run/gpt-second" \
    -o "$run/gpt" --resume

# Copy this folder over plugins/ctsdk_xray2ct/weights to bundle it.
for model in vqgan unet gpt; do
    mkdir -p "$run/weights/$model"
    cp "$run/$model/model.json" "$run/$model/weights.safetensors" "$run/weights/$model"
done
ctsdk evaluate generator "$data" --model "$run/gpt" --model "$run/unet"
