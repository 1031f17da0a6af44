"""The `ctsdk` command."""

import gc
import io
import signal
import sys
import warnings
from typing import Any

import typer

import ctsdk
from ctsdk_cli import (
    chest,
    evaluation,
    extending,
    files,
    inspection,
    planning,
    reconstruction,
    simulation,
    training,
    viewing,
)
from ctsdk_cli.wording import with_flags

app = typer.Typer(
    help="Plan, simulate and reconstruct industrial CT scans, and generate chest CT from radiographs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


for commands in (
    planning,
    simulation,
    inspection,
    reconstruction,
    files,
    viewing,
    chest,
    training,
    evaluation,
    extending,
):
    app.add_typer(commands.app)


def _print_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"Warning: {with_flags(message, typer.main.get_command(app))}", file=sys.stderr)


def main() -> None:
    # Unwinding, as on Ctrl-C, removes a half-written output.
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):  # each system has two of them
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:  # as under nohup
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for file names that the terminal cannot show
    warnings.showwarning = _print_warning
    try:
        with ctsdk.show_progress():
            app()
    except (ctsdk.CtsdkError, OSError) as error:
        sys.exit(f"Error: {with_flags(error, typer.main.get_command(app))}")
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # torch's, which is not imported here
            raise
        sys.exit("Error: the GPU is out of memory. Close other programs, make the job smaller, or use --device cpu.")
    except MemoryError:
        sys.exit("Error: out of memory. Close other programs, or use a larger --voxel-size.")
    finally:
        if "triton" not in sys.modules:  # which training loads, and which would report its objects as leaks
            gc.freeze()  # or Python spends a second collecting torch's objects before it exits
