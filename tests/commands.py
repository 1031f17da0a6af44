"""The real command in this process, which spares each call the seconds that torch takes to load."""

import io
import json
import shlex
import warnings
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace
from unittest import mock

from ctsdk_cli.main import main


def run(line, ok=True):
    """Run `ctsdk LINE` in the current folder. With --json, `.json` is what it printed."""
    arguments, out, err = shlex.split(line, comments=True), io.StringIO(), io.StringIO()
    with (
        mock.patch("sys.argv", ["ctsdk", *arguments]),
        mock.patch("signal.signal"),
        mock.patch("gc.freeze"),
        warnings.catch_warnings(),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            code = main()
        except SystemExit as stop:
            code = stop.code
    stderr = err.getvalue() + (f"{code}\n" if isinstance(code, str) else "")
    assert (not code) == ok, f"ctsdk {line}\n{stderr}"
    printed = json.loads(out.getvalue()) if ok and "--json" in arguments else None
    return SimpleNamespace(stdout=out.getvalue(), stderr=stderr, json=printed)
