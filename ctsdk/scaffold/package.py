"""Starting a plugin: `new_plugin`."""

import re
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import TypedDict

from ctsdk._base.errors import CtsdkError, suggest
from ctsdk._base.paths import PathLike
from ctsdk.interfaces.registry import KINDS, registry
from ctsdk.io.outputs import write_together

TEMPLATES = Path(__file__).with_name("templates")
USES = {
    "projector": "ctsdk simulate --object gear.zarr --plan gear.plan.zarr --projector {}",
    "reconstructor": "ctsdk reconstruct gear.scan.zarr --method {}",
    "selector": "ctsdk select --object gear.zarr -k 25 --selector {}",
    "inspector": "ctsdk inspect gear.scan.zarr --object gear.zarr --inspector {}",
    "tokenizer": "ctsdk evaluate tokenizer dataset.zarr --plugin {}",
    "generator": "ctsdk generate --pa pa.png --lateral lateral.png --generator {}",
    "format": "ctsdk export gear.volume.zarr -o gear.{}",
}


class NewPlugin(TypedDict):
    """What `new_plugin` wrote."""

    output: Path
    package: str
    code: Path
    """The file to edit."""
    use: str
    """A command that uses the plugin."""


def new_plugin(kind: str, name: str, output: PathLike | None = None, *, force: bool = False) -> NewPlugin:
    """Write the package ctsdk-NAME: a small working plugin with its tests, to start from.

    Args:
        kind: Such as "reconstructor" or "selector".
        name: The plugin's name, of a-z, 0-9, - and _.
        output: The package's folder. Default: ctsdk-NAME.
        force: Write over an earlier package of that name. Any other files in its folder are kept.

    Returns:
        The folder, the package's name, the file to edit, and a command that uses the plugin.

    >>> ctsdk.new_plugin("selector", "spiral")["code"].as_posix()
    'ctsdk-spiral/ctsdk_spiral/selector.py'
    """
    kind, name = kind.lower(), name.lower().removeprefix("ctsdk-").removeprefix("ctsdk_")
    if kind not in KINDS:
        raise CtsdkError(f"There is no kind of plugin '{kind}'.{suggest(kind, KINDS)} The kinds: {', '.join(KINDS)}.")
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
        raise CtsdkError(f"'{name}' cannot name a package. Start with a letter, and use a-z, 0-9, - and _.")
    words = re.split("[-_]", name)
    folder, module = Path(output or f"ctsdk-{name}"), "_".join(["ctsdk", *words])
    again = (folder / module).is_dir() and (folder / "pyproject.toml").exists()
    if again and not force:
        raise CtsdkError(f"{folder} exists. Add `force=True` to replace its files, or choose another output.")
    if not again and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise CtsdkError(f"{folder} holds other files, so it is kept. Try `output={folder / f'ctsdk-{name}'}`")
    if not again and (name in registry().classes(kind) or find_spec(module)):
        raise CtsdkError(f"The name '{name}' is taken by an installed plugin. Choose another.")

    blanks = {"kind": kind, "Kind": kind.title(), "name": name, "module": module, "use": USES[kind].format(name)}
    blanks["Name"] = "".join(word.title() for word in words)
    files = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"{module}/__init__.py": "hook.py",
        f"{module}/{kind}.py": f"{kind}.py",
        f"tests/test_{module}.py": "test.py",
    }
    write_together({folder / path: partial(_fill, template, blanks) for path, template in files.items()}, force)
    return {"output": folder, "package": f"ctsdk-{name}", "code": folder / module / f"{kind}.py", "use": blanks["use"]}


def _fill(template: str, blanks: dict[str, str], path: Path) -> None:
    path.write_text(Template((TEMPLATES / f"{template}.in").read_text("utf-8")).substitute(blanks), "utf-8")
