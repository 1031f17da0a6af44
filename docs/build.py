"""MkDocs hooks: the reference pages come from the code, and links to the repository's files become their paths."""

import ast
import logging
import re
from collections import defaultdict
from pathlib import Path

import typer

from ctsdk_cli.main import app

ROOT = Path(__file__).parents[1]
SECTIONS = {
    "Workflows": ("workflows", "scaffold", "formats", "backend"),
    "Data and geometry": ("data", "geometry", "physics", "inspection", "metrics"),
    "Interfaces": ("interfaces", "planning", "hooks", "registry", "gpu"),
}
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


def names():
    sections = defaultdict(list, {title: [] for title in (*SECTIONS, "Helpers")})
    for package in "ctsdk", "ctsdk.chest", "ctsdk.training", "ctsdk.testing":
        for line in ast.parse((ROOT / package.replace(".", "/") / "__init__.pyi").read_text()).body:
            if not getattr(line, "module", None):
                continue
            group = next((t for t, homes in SECTIONS.items() if line.module.partition(".")[0] in homes), "Helpers")
            for name in (alias.name for alias in line.names):
                hooks = "|_(forward|add_|project$|smear|falloff|odd)" if name in PRIVATE_HOOKS else ""
                sections[group if package == "ctsdk" else package].append(
                    f"::: {package}.{line.module}.{name}\n    options:\n      filters: ['^([a-zA-Z]{hooks})']"
                )
    return [text for title, entries in sections.items() for text in (f"## {title}", *entries)]
