import os
import typing as t

from . import chest as chest
from . import testing as testing
from . import training as training
from ._base.binning import summed as summed
from ._base.cluster import mapped as mapped
from ._base.compiling import jit as jit
from ._base.errors import CtsdkError as CtsdkError
from ._base.errors import CtsdkWarning as CtsdkWarning
from ._base.errors import reading as reading
from ._base.errors import warn as warn
from ._base.filters import blur as blur
from ._base.filters import convolved as convolved
from ._base.filters import sample as sample
from ._base.memory import available_memory as available_memory
from ._base.memory import require_memory as require_memory
from ._base.paths import address as address
from ._base.progress import show_progress as show_progress
from ._base.progress import track as track
from ._base.threads import in_threads as in_threads
from ._base.threads import torch_threads as torch_threads
from .chest.cases import generate_cases as generate_cases
from .chest.drr import drr as drr
from .chest.generating import generate as generate
from .chest.preparing import prepare as prepare
from .data.acquisition import Acquisition as Acquisition
from .data.metrics import Comparison as Comparison
from .data.noise import fit_noise as fit_noise
from .data.part import Part as Part
from .data.plan import Plan as Plan
from .data.scan import Scan as Scan
from .data.stack import Stack as Stack
from .data.volume import Volume as Volume
from .demonstration.demo import demo as demo
from .evaluation.comparison import compare as compare
from .evaluation.evaluating import evaluate as evaluate
from .geometry.ball import Ball as Ball
from .geometry.grid import Grid as Grid
from .geometry.sphere import fibonacci_sphere as fibonacci_sphere
from .geometry.sphere import perpendiculars as perpendiculars
from .geometry.sphere import separation as separation
from .geometry.trajectory import Trajectory as Trajectory
from .importing.importing import import_kind as import_kind
from .importing.importing import import_scan as import_scan
from .inspection.examination import Examination as Examination
from .inspection.examining import InspectionSettings as InspectionSettings
from .inspection.examining import examine as examine
from .inspection.findings import Defect as Defect
from .inspection.findings import Deviation as Deviation
from .inspection.findings import Findings as Findings
from .inspection.findings import Inspection as Inspection
from .inspection.findings import Inspections as Inspections
from .inspection.findings import SurfaceMap as SurfaceMap
from .inspection.inspecting import inspect as inspect
from .inspection.inspector import Inspector as Inspector
from .inspection.observer import BallFilter as BallFilter
from .inspection.region import SearchRegion as SearchRegion
from .interfaces.backend import Backend as Backend
from .interfaces.backend import projector as projector
from .interfaces.format import Format as Format
from .interfaces.generator import Generator as Generator
from .interfaces.gpu.operator import GpuOperator as GpuOperator
from .interfaces.gpu.projector import GpuProjector as GpuProjector
from .interfaces.hooks import hookimpl as hookimpl
from .interfaces.plugin import Options as Options
from .interfaces.plugin import Plugin as Plugin
from .interfaces.projector import Operator as Operator
from .interfaces.projector import Projector as Projector
from .interfaces.reconstructor import Reconstructor as Reconstructor
from .interfaces.registry import plugins as plugins
from .interfaces.tokenizer import Tokenizer as Tokenizer
from .interfaces.trainable import Trainable as Trainable
from .interfaces.trainable import TrainingJob as TrainingJob
from .interfaces.trainable import TrainingRequest as TrainingRequest
from .interfaces.trainable import TrainingSettings as TrainingSettings
from .interfaces.trainable import Updater as Updater
from .io.converting import export as export
from .io.converting import info as info
from .io.files import save as save
from .io.outputs import default_output as default_output
from .io.stores.examples import kept_example as kept_example
from .parts.making import import_part as import_part
from .parts.making import phantom as phantom
from .physics.materials import Material as Material
from .physics.scanner import Scanner as Scanner
from .planning.close_up import CloseUp as CloseUp
from .planning.corridor import Corridor as Corridor
from .planning.detectability import ball_transform as ball_transform
from .planning.plain import plain_scans as plain_scans
from .planning.rehearsal import Rehearsal as Rehearsal
from .planning.selecting import select as select
from .planning.selection import Selection as Selection
from .planning.selector import Selector as Selector
from .planning.settings import TaskSettings as TaskSettings
from .planning.settings import make_task as make_task
from .planning.sight import Sight as Sight
from .planning.task import Task as Task
from .planning.visibility import Visibility as Visibility
from .reconstruction.derived import derived_scan as derived_scan
from .reconstruction.hardening import correct_hardening as correct_hardening
from .reconstruction.reconstructing import reconstruct as reconstruct
from .reconstruction.truncation import overflowing_rays as overflowing_rays
from .registration.model import Model as Model
from .scaffold.package import new_plugin as new_plugin
from .simulation.simulating import simulate as simulate
from .surfaces.morphology import cores as cores
from .surfaces.shapes import Shape as Shape
from .training.starting import train as train
from .viewing.viewing import view as view

# The type of these two results depends on `kind`. That is said here, since the registry lies below some of the kinds.
if not t.TYPE_CHECKING:
    from .interfaces.registry import create_plugin as create_plugin
    from .io.files import load as load

type _Path = str | os.PathLike[str]
type _Stored = Part | Plan | Scan | Volume
type _Options = t.Mapping[str, t.Any] | None

@t.overload
def create_plugin(kind: t.Literal["projector"], name: str | Plugin, options: _Options = ...) -> Projector: ...
@t.overload
def create_plugin(kind: t.Literal["reconstructor"], name: str | Plugin, options: _Options = ...) -> Reconstructor: ...
@t.overload
def create_plugin(kind: t.Literal["selector"], name: str | Plugin, options: _Options = ...) -> Selector: ...
@t.overload
def create_plugin(kind: t.Literal["inspector"], name: str | Plugin, options: _Options = ...) -> Inspector: ...
@t.overload
def create_plugin(kind: t.Literal["tokenizer"], name: str | Plugin, options: _Options = ...) -> Tokenizer: ...
@t.overload
def create_plugin(kind: t.Literal["generator"], name: str | Plugin, options: _Options = ...) -> Generator: ...
@t.overload
def create_plugin(kind: t.Literal["format"], name: str | Plugin, options: _Options = ...) -> Format: ...
@t.overload
def create_plugin(kind: str, name: str | Plugin, options: _Options = ...) -> Plugin: ...
@t.overload
def load(path: _Path, kind: t.Literal["part"], *, lazy: bool = ..., options: _Options = ...) -> Part: ...
@t.overload
def load(path: _Path, kind: t.Literal["plan"], *, lazy: bool = ..., options: _Options = ...) -> Plan: ...
@t.overload
def load(path: _Path, kind: t.Literal["scan"], *, lazy: bool = ..., options: _Options = ...) -> Scan: ...
@t.overload
def load(path: _Path, kind: t.Literal["volume"], *, lazy: bool = ..., options: _Options = ...) -> Volume: ...
@t.overload
def load(path: _Path, kind: str | None = ..., *, lazy: bool = ..., options: _Options = ...) -> _Stored: ...
