"""Choosing the projector and the device."""

from dataclasses import dataclass

from ctsdk.errors import CtsdkError
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.projector import Operator, Projector
from ctsdk.registry import Settings, check_settings, create_plugin, registry, why_unavailable


@dataclass(frozen=True)
class Backend:
    """A projector on a device. Calling it makes an operator."""

    plugin: Projector
    device: str

    def __call__(self, grid: Grid, views: Trajectory) -> Operator:
        return self.plugin.operator(grid, views, self.device)


def choose_backend(name: str | None = None, device: str | None = None, options: Settings = None) -> Backend:
    device = device and device.lower()
    family = device and device.partition(":")[0]
    if name is None:
        usable = [
            plugin
            for plugin in registry().classes("projector").values()
            if issubclass(plugin, Projector) and family in (None, *plugin.devices) and not why_unavailable(plugin)
        ]
        if not usable:
            raise CtsdkError(f"No projector runs on --device {device or 'cpu'} here. `ctsdk plugins` says why.")
        name = max(usable, key=lambda plugin: plugin.priority).name
    plugin = create_plugin("projector", name, options)
    if family not in (None, *plugin.devices):
        raise CtsdkError(f"The projector '{name}' runs on {', '.join(plugin.devices)}, not on --device {device}.")
    return Backend(plugin, device or plugin.devices[0])


def projector(
    grid: Grid, views: Trajectory, name: str | None = None, *, device: str | None = None, options: Settings = None
) -> Operator:
    """The operator that projects volumes on `grid` into `views`, on the fastest backend unless one is named."""
    backend = choose_backend(name, device, options)
    check_settings(options, backend.plugin)
    return backend(grid, views)
