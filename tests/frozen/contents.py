"""Everything that a user can get out of a store or a model, as a flat dictionary of arrays and JSON values."""

import dataclasses

import numpy as np
import pydantic

import ctsdk


def flattened(value, name):
    if isinstance(value, ctsdk.Trajectory):
        return {f"{name}.vectors": value.vectors, f"{name}.detector_shape": list(value.detector_shape)}
    if isinstance(value, ctsdk.Grid):
        return {name: value.describe()}
    if isinstance(value, pydantic.BaseModel):
        return {f"{name}.{key}": item for key, item in value.model_dump(mode="json").items()}
    if isinstance(value, tuple):
        return {name: [list(item) if isinstance(item, ctsdk.Ball) else str(item) for item in value]}
    if dataclasses.is_dataclass(value):
        parts = (flattened(getattr(value, field.name), f"{name}.{field.name}") for field in dataclasses.fields(value))
        return {key: item for part in parts for key, item in part.items()}
    return {name: np.asarray(value) if hasattr(value, "shape") else value}


def stores(folder):
    found = {}
    for name in ("volume", "part", "plan", "scan", "imported"):
        found |= flattened(ctsdk.load(folder / f"{name}.zarr"), name)
    for case in ctsdk.chest.Dataset(folder / "dataset.zarr").cases:
        found[f"dataset.{case.name}"] = [case.id, case.patient, case.split]
        found[f"dataset.{case.name}.hu"] = case.read(margin=4)[::4, ::4, ::4]
    found["example.label"] = np.asarray(ctsdk.kept_example(folder / "example.zarr", dict)["label"])
    for name in ("dataset.zarr", "vqgan", "unet", "gpt"):
        found[f"info.{name}"] = ctsdk.info(folder / name)
    return found


def computed(folder):
    """What the stored scanner and the models give."""
    part, plan = ctsdk.load(folder / "part.zarr"), ctsdk.load(folder / "plan.zarr")
    found = {"simulated": np.asarray(ctsdk.simulate(part, plan, noise=False, projector="cpu").projections)}
    hu = ctsdk.chest.Dataset(folder / "dataset.zarr").cases[0].read()
    pa, lateral = (ctsdk.chest.radiograph(hu, view) for view in ("pa", "lateral"))
    tokenizer = ctsdk.create_plugin("tokenizer", "vqgan")
    tokenizer.load(folder / "vqgan", "cpu")
    found["vqgan"] = tokenizer.round_trip(hu[None])[1][0]
    for name in ("unet", "gpt"):
        generator = ctsdk.create_plugin("generator", name)
        generator.load(folder / name, "cpu")
        found[name] = generator.generate(pa, lateral)[0]
    # Means of blocks, which a token that flips on another processor hardly moves.
    return found | {name: found[name].reshape((8, 16) * 3).mean(axis=(1, 3, 5)) for name in ("vqgan", "unet", "gpt")}
