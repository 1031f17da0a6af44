"""Run by `vcls.py` with a Python that has mbirjax: VOLUME.npy K. Prints the chosen rays as (column, row) steps."""

import json
import sys

import mbirjax
import numpy as np

volume, angles = np.load(sys.argv[1]), np.linspace(0, np.pi, 360, endpoint=False)
model = mbirjax.ParallelBeamModel((len(angles), volume.shape[2], volume.shape[1]), angles)
chosen = angles[mbirjax.get_opt_views(model, volume, int(sys.argv[2]), r_1=0.05, seed=0)[0]]
print(json.dumps(np.column_stack([np.sin(chosen), np.cos(chosen)]).tolist()))
