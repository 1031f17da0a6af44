"""The manual builds, all its commands and examples are checked, and those that bring their own inputs are run."""

import re
import shlex
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest
import typer

import ctsdk
from commands import run
from ctsdk.interfaces.registry import registry
from ctsdk_cli.main import app
from ctsdk_xray2ct.unet import UnetGenerator

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]
BLOCK = re.compile(r'^```(sh|python|)(?: title="(.*)")?\n((?s:.*?))^```$|^```\w+\n(?s:.*?)^```$', re.MULTILINE)

# What makes the examples quick. Each replaces the arguments of that name.
RIG = ctsdk.Scanner(detector_shape=(40, 40), spectrum=((100, 1),))
SMALL = {
    "phantom": {"voxel_size": 3},
    "select": {"scanner": RIG, "candidates": 32, "defect_size": 10},
    "make_task": {"scanner": RIG, "candidates": 32, "defect_size": 10},
    "generate": {"generator": "unet"},
}


def steps(page):
    """Each Python block with its title, and each command as its words."""
    for language, title, text in BLOCK.findall(page.read_text()):
        if language == "python":
            yield title, text
        elif not re.search(r"\[--|\w\|\w", text):  # which is a synopsis
            yield from ((None, shlex.split(line, comments=True)) for line in text.replace("\\\n", "").splitlines())


def test_it_builds(tmp_path):
    from mkdocs.commands.build import build
    from mkdocs.config import load_config

    build(load_config(str(ROOT / "mkdocs.yml"), strict=True, site_dir=str(tmp_path)))
    commands, names = ((tmp_path / page).read_text() for page in ("cli.html", "api.html"))
    assert "ctsdk evaluate selector" in commands and "--scheduler ADDRESS" in commands
    assert [name for name in ctsdk.__all__ if f'.{name}"' not in names and f"ctsdk.{name}" not in names] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_its_commands_parse_and_its_names_exist(page):
    for _, step in steps(page):
        if isinstance(step, str):
            compile(step, page.name, "exec")
            for name in re.findall(r"\bctsdk\.(\w+(?:\.\w+)?)", step):
                reduce(getattr, name.split("."), ctsdk)
        elif "ctsdk" in step:
            command, words = typer.main.get_command(app), step[step.index("ctsdk") + 1 :]
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            command.make_context("ctsdk", words)


@pytest.mark.filterwarnings("ignore::ctsdk.CtsdkWarning")
@pytest.mark.parametrize("page", ["industrial", "radiographs", "plugins", "projector", "geometry"])
def test_its_examples_run(page, tmp_path, monkeypatch, request):
    def shrunk(function, small):
        return lambda *arguments, **named: function(*arguments, **named | small)

    for name, small in SMALL.items():
        monkeypatch.setattr(ctsdk, name, shrunk(getattr(ctsdk, name), small))
    volumes, generate = [], UnetGenerator.generate

    def generate_once(*arguments):
        volumes[:] = volumes or [generate(*arguments)]
        return volumes[0]

    monkeypatch.setattr(UnetGenerator, "generate", generate_once)
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    request.addfinalizer(registry.cache_clear)
    for title, step in steps(ROOT / "docs" / f"{page}.md"):
        if title:
            Path(title).write_text(step)
        elif isinstance(step, str):
            exec(step, {})
        elif step[0] == "ctsdk":
            run(shlex.join(step[1:]))
        elif step[0] == "pytest":
            assert pytest.main(["-q", "-p", "no:cacheprovider", "-p", "no:hypothesispytest", *step[1:]]) == 0
        else:
            assert step[:3] == ["pip", "install", "-e"]
            offline = ["-q", "--no-index", "--no-deps", "--no-build-isolation", "--target", "site"]
            subprocess.run([sys.executable, "-m", *step[:2], *offline, *step[3:]], check=True)
            monkeypatch.syspath_prepend(tmp_path / "site")
            registry.cache_clear()


def test_the_timing_benchmark_leaves_out_no_command():
    commands = (ROOT / "benchmarks" / "commands.py").read_text()
    names = typer.main.get_command(app).commands
    assert [name for name in names if not re.search(rf'"{name}[" ]', commands)] == []
