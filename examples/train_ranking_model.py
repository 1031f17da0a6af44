"""The recipe of the `ranking` selector's bundled weights: about 10 minutes on one core.

    python examples/train_ranking_model.py FOLDER

It learns from random parts in random scanners, which ctsdk simulates, and from nothing else. Run it in a clone, with
OMP_NUM_THREADS=1 as the bundled weights were made. After an interruption it goes on where it was.
"""

import shutil
import sys
from pathlib import Path

import ctsdk

BUNDLED = Path(__file__).parents[1] / "plugins" / "ctsdk_ranking" / "weights"

if __name__ == "__main__":
    with ctsdk.show_progress():
        result = ctsdk.train("selector", [], Path(sys.argv[1], "model"), preset="general", device="cpu", resume=True)
    BUNDLED.mkdir(exist_ok=True)
    for name in "model.json", "weights.safetensors":
        shutil.copy(result.model / name, BUNDLED)
    print(result.validation)
