"""A model folder: weights as safetensors, beside a JSON description. Nothing in it is ever unpickled."""

from __future__ import annotations  # so that inspect.signature does not need torch imported

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctsdk._base.errors import CtsdkError, note_input, reading
from ctsdk._base.paths import PathLike
from ctsdk.interfaces.plugin import Plugin
from ctsdk.interfaces.registry import Settings, create_plugin
from ctsdk.io.outputs import staged
from ctsdk.io.ownership import CHECKPOINT, MODEL_DESCRIPTION

if TYPE_CHECKING:
    import torch

FORMAT_VERSION = 1
WEIGHTS = "weights.safetensors"
_LARGEST_HALF = 6e4


def describe(folder: PathLike, plugin: str | None = None) -> dict[str, Any]:
    """Read the description of a trained model.

    Args:
        folder: What `ctsdk.train` wrote.
        plugin: If this name is given, the model of any other plugin is refused.

    Returns:
        Its `kind`, `plugin`, `settings` and `validation`, and the plugin's own description of its `model`.

    >>> from pathlib import Path
    >>> _ = Path("model.json").write_text('{"format_version": 1, "plugin": "mine", "model": {"width": 8}}')
    >>> ctsdk.training.describe(".", "mine")["model"]
    {'width': 8}
    """
    path = Path(folder) / MODEL_DESCRIPTION
    if Path(folder).exists() and not path.exists():
        unfinished = (Path(folder) / CHECKPOINT).exists()
        fix = "Finish its training with `resume=True`" if unfinished else "Give a folder that `ctsdk train` wrote"
        raise CtsdkError(f"{folder} holds no trained model, as it has no {MODEL_DESCRIPTION}. {fix}.")
    with reading(Path(folder), "a model folder"):
        note_input(path)
        description = json.loads(path.read_text())
        version, made_for, _ = description["format_version"], description["plugin"], description["model"]
        if version > FORMAT_VERSION:
            raise CtsdkError(f"{folder} was written by a newer ctsdk. Upgrade ctsdk to use it.")
    if plugin not in (None, made_for):
        raise CtsdkError(f"{folder} holds a {made_for} model, but a {plugin} model is needed here.")
    return description


def fingerprint(folder: PathLike) -> str:
    """Name a model by its weights, since its path may not be recorded.

    Args:
        folder: What `ctsdk.train` wrote.

    Returns:
        The first 16 hexadecimal digits of the weights' SHA-256.

    >>> import torch
    >>> from safetensors.torch import save_file
    >>> save_file({"weight": torch.ones(1, 1), "bias": torch.zeros(1)}, "weights.safetensors")
    >>> len(ctsdk.training.fingerprint("."))
    16
    """
    path = Path(folder) / WEIGHTS
    with reading(path, "a weights file"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def load_weights(folder: PathLike, module: torch.nn.Module, prefix: str = "") -> None:
    """Fill a network with a trained model's weights.

    Args:
        folder: What `ctsdk.train` wrote.
        module: The network, which is changed in place.
        prefix: Take only the weights whose names start with this, such as "encoder.".

    >>> import torch
    >>> from safetensors.torch import save_file
    >>> save_file({"weight": torch.ones(1, 1), "bias": torch.zeros(1)}, "weights.safetensors")
    >>> ctsdk.training.load_weights(".", layer := torch.nn.Linear(1, 1))
    >>> layer.weight.item()
    1.0
    """
    from safetensors.torch import load_file

    path = Path(folder) / WEIGHTS
    with reading(path, "a weights file"):
        weights = {k.removeprefix(prefix): v for k, v in load_file(path).items() if k.startswith(prefix)}
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise CtsdkError(
            f"The weights in {folder} are for a network of another size. Use the settings in its {MODEL_DESCRIPTION}."
        ) from error


def write_tensors(path: Path, tensors: Mapping[str, torch.Tensor], header: Any = None) -> None:
    from safetensors.torch import save

    plain = {key: value.detach().cpu().contiguous() for key, value in tensors.items()}
    with staged(path, force=True) as draft:
        draft.write_bytes(save(plain, None if header is None else {"ctsdk": json.dumps(header)}))


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], Any]:
    from safetensors import safe_open

    with reading(path, "a checkpoint"), safe_open(path, "pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, json.loads(file.metadata()["ctsdk"])


def write_model(folder: Path, module: torch.nn.Module, description: Mapping[str, Any]) -> None:
    """Save the weights, in float16 where that holds them, and then their description."""
    weights = {
        key: value.half() if value.is_floating_point() and (value.abs() < _LARGEST_HALF).all() else value
        for key, value in module.state_dict().items()
    }
    write_tensors(folder / WEIGHTS, weights)
    with staged(folder / MODEL_DESCRIPTION, force=True) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **description}, indent=1) + "\n")


def loaded_plugin(
    kind: str, plugin: str | Plugin, model: PathLike | None, options: Settings, device: str | None
) -> Any:
    """A selector, tokenizer or generator that is ready for use. An object keeps a model that it has loaded."""
    made = create_plugin(kind, plugin, options)
    if model or not made.is_loaded:
        made.load(Path(model) if model else None, device)
    return made
