"""Every public name says what it takes and gives, and the examples in the docstrings run."""

import ast
import doctest
import inspect
import re
import warnings
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import ctsdk

ROOT = Path(ctsdk.__file__).parent
PUBLIC = {
    f"{package.__name__}.{name}": (package, name)
    for package in (ctsdk, ctsdk.chest, ctsdk.training, ctsdk.testing)
    for name in package.__all__
}


def examples():
    """From the source, so that collecting imports nothing, and the docstrings of constants count too."""
    for path in sorted(ROOT.rglob("*.py")):
        module = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")
        for owner in ast.walk(ast.parse(path.read_text("utf-8"))):
            for node in ast.iter_child_nodes(owner):
                if ">>> " in (text := docstring(node)):
                    name = f"{module}.{getattr(owner, 'name', '')}".rstrip(".")
                    yield pytest.param(module, text, path, node.lineno - 1, id=name)


def docstring(node):
    return str(node.value.value) if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) else ""


def constant_docstring(package, name):
    for path in Path(package.__file__).parent.rglob("*.py"):
        for node, after in pairwise(ast.parse(path.read_text("utf-8")).body):
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name and docstring(after):
                return docstring(after)


@pytest.mark.parametrize(("module", "text", "path", "line"), list(examples()))
def test_the_example_runs(module, text, path, line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {**vars(import_module(module)), "ctsdk": ctsdk, "np": np}
    test, report = doctest.DocTestParser().get_doctest(text, names, module, str(path), line), []
    with warnings.catch_warnings(action="ignore", category=ctsdk.CtsdkWarning):
        result = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(test, out=report.append)
    if result.failed:
        pytest.fail("".join(report), pytrace=False)


@pytest.mark.parametrize("public", PUBLIC)
def test_a_public_name_has_a_docstring_with_an_example(public):
    value = getattr(*PUBLIC[public])
    if inspect.ismodule(value):
        assert value.__doc__
    elif not (inspect.isclass(value) or inspect.isfunction(value)):
        assert constant_docstring(*PUBLIC[public])
    else:
        assert ">>> " in (value.__doc__ or ""), "It has no example."
    if inspect.isfunction(value):
        signature = inspect.signature(value)
        described = re.findall(r"(?m)^ +\**(\w+): ", value.__doc__)
        assert not set(signature.parameters) - set(described), "These are not under Args."
        gives = str(signature.return_annotation).removeprefix("collections.abc.") not in ("None", "Iterator[None]")
        assert not gives or re.search("Returns:|Yields:", value.__doc__), "It does not say what it gives."
