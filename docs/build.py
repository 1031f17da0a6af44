"""MkDocs hooks: the reference pages come from the code, and links to the repository's files become their paths."""

import ast
import logging
import re
from importlib import import_module
from inspect import get_annotations, isfunction
from itertools import takewhile
from pathlib import Path
from typing import get_args

import typer

import ctsdk
from ctsdk_cli.main import app

ROOT = Path(__file__).parents[1]
PACKAGES = "ctsdk", "ctsdk.chest", "ctsdk.training", "ctsdk.testing"
# Users first, then plugin authors. A name goes with the longest entry that its path starts with, such as `data` for
# data.scan.Scan. What fits none is a helper.
SECTIONS = {
    "Users: industrial CT": "parts planning.selecting planning.settings.TaskSettings simulation importing "
    "reconstruction inspection demonstration",
    "Users: chest CT": "chest",
    "Users: data, geometry and scanners": "data geometry physics",
    "Users: files, scoring and training": "io.files io.converting viewing evaluation data.metrics training.starting",
    "Users: projection": "interfaces.backend.projector interfaces.projector.Operator",
    "Users: errors and progress": "_base.errors.Ctsdk _base.progress.show_progress",
    "Plugin authors: the kinds of plugin": "interfaces scaffold planning.selector.Selector",
    "Plugin authors: what plugins get and give": "planning registration data.acquisition data.stack",
    "Plugin authors: training": "interfaces.trainable training io.stores.examples _base.devices",
    "Plugin authors: helpers": "geometry.sphere data.noise planning.detectability reconstruction.derived "
    "reconstruction.truncation importing.importing.import_kind",
    "Plugin authors: tests": "testing",
}
KINDS, HELPERS = "Plugin authors: the kinds of plugin", "Plugin authors: helpers"
PRIVATE_HOOKS = ("Operator", "GpuOperator")  # a backend writes their underscored methods


def on_page_markdown(markdown, page, **_):
    def path_of(link):
        if not (ROOT / link[1]).exists():
            logging.getLogger("mkdocs").warning("%s links to %s, which is missing", page.file.src_uri, link[1])
        return f"`{link[1]}`"

    markdown = re.sub(r"\[[^\]]*\]\(\.\./([^)#]*)[^)]*\)", path_of, markdown)
    generated = {"cli.md": lambda: commands(typer.main.get_command(app), "ctsdk"), "api.md": names}
    return "\n\n".join([markdown, *generated.get(page.file.src_uri, list)()])


def commands(command, path):
    if hasattr(command, "commands"):
        return [text for name, each in command.commands.items() for text in commands(each, f"{path} {name}")]
    rows = ["| | Default | |", "|---|---|---|"]
    for flag in command.params:
        positional = flag.param_type_name == "argument"
        value = "" if positional or flag.is_flag else f" {flag.metavar or flag.name.strip('_').upper()}"
        written = flag.name.upper() if positional else ", ".join(flag.opts + flag.secondary_opts) + value
        default = "required" if flag.required else "" if flag.default is None or flag.default is False else flag.default
        cells = f"<code>{written}</code>", str(default), flag.help or ""
        rows.append("| " + " | ".join(cell.replace("|", "&#124;") for cell in cells) + " |")
    return [f"## {path}", command.help, "\n".join(rows)]


def section(path, value):
    if isinstance(value, type) and issubclass(value, ctsdk.Plugin):
        return KINDS
    fits = [(len(home), title) for title, homes in SECTIONS.items() for home in homes.split() if path.startswith(home)]
    return max(fits, default=(0, HELPERS))[1]


def entry(path, value):
    name = path.rpartition(".")[2]
    hooks = "|_(forward|add_|project$|smear|falloff|odd)" if name in PRIVATE_HOOKS else ""
    options = [f"filters: ['^([a-zA-Z]{hooks})']"]
    if isinstance(value, type):
        hidden = takewhile(lambda base: not is_public(base) and base.__module__.startswith("ctsdk"), value.__mro__[1:])
        members = (member for base in hidden for member in (*get_annotations(base), *vars(base)))
        if inherited := [member for member in dict.fromkeys(members) if not member.startswith("_")]:
            options.append(f"inherited_members: {inherited}")
    return "\n      ".join([f"::: {path}\n    options:", *options])


def is_public(value):
    return any(value.__name__ in import_module(package).__all__ for package in PACKAGES)


def result_types(value):
    """The classes that a function returns and that have no public name, so that their fields are listed too."""
    result = get_annotations(value).get("return") if isfunction(value) else None
    classes = (each for each in (result, *get_args(result)) if isinstance(each, type))
    return [each for each in classes if each.__module__.startswith("ctsdk") and not is_public(each)]


def names():
    sections = {title: {} for title in SECTIONS}
    for package in PACKAGES:
        for line in ast.walk(ast.parse((ROOT / package.replace(".", "/") / "__init__.pyi").read_text())):
            for name in (alias.name for alias in line.names) if getattr(line, "module", None) else ():
                value = getattr(import_module(package), name)
                path = f"{value.__module__ if isfunction(value) else f'{package}.{line.module}'}.{name}"
                entries = sections[section(path.removeprefix("ctsdk."), value)]
                heading = "" if package == "ctsdk" else f"\n      heading: {package}.{name}"
                entries[path] = entry(path, value) + heading
                for result in result_types(value):
                    path = f"{result.__module__}.{result.__name__}"
                    entries[path] = entry(path, result)
    return [text for title, entries in sections.items() for text in (f"## {title}", *entries.values())]
