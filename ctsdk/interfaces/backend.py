"""Choosing the projector and the device."""

from dataclasses import dataclass

from ctsdk._base.errors import CtsdkError, warn
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.projector import Operator, Projector
from ctsdk.interfaces.registry import Settings, check_settings, create_plugin, registry, why_unavailable


@dataclass(frozen=True)
class Backend:
    """A projector on a device. Calling it with a grid and views makes an `Operator`.

    Attributes:
        plugin: The projector.
        device: One of its `devices`, such as "cpu" or "cuda".

    >>> backend = ctsdk.Backend(ctsdk.create_plugin("projector", "cpu"), "cpu")
    >>> views = ctsdk.testing.free_poses(4, distance=100, pixel=2, shape=(12, 16))
    >>> len(backend(ctsdk.Grid((8, 8, 8)), views))
    4
    """

    plugin: Projector
    device: str

    def __call__(self, grid: Grid, views: Trajectory) -> Operator:
        operator = self.plugin.operator(grid, views, self.device)
        if not isinstance(operator, Operator):
            raise self.plugin.fault(f"a {type(operator).__name__}, not a ctsdk.Operator")
        if operator.grid != grid or operator.views.shape != views.shape:
            raise self.plugin.fault("an operator of another grid or shape than was asked for")
        operator.maker, operator._remake = self.plugin, self
        return operator


def choose_backend(name: str | Projector | None = None, device: str | None = None, options: Settings = None) -> Backend:
    """`device` also says where networks run. If the projector lacks it, projection stays on the CPU."""
    device = None if device is None or device.lower() == "auto" else device.lower()
    family = _family(device)
    plugin = None if name is None else create_plugin("projector", name, options)
    if device not in (None, "cpu"):
        from ctsdk._base.devices import pick_device

        pick_device(device)
    if plugin is None:
        if (name := _fastest(family)) is None and (name := _fastest("cpu")) is not None:
            warn(f"No projector runs on `device={device}` here, so projection stays on the CPU. See `ctsdk plugins`.")
        plugin = create_plugin("projector", name or "cpu", options)
    if family in (None, *plugin.devices):
        return Backend(plugin, "cpu" if family == "cpu" else device or plugin.devices[0])
    if "cpu" not in plugin.devices:
        raise _lacks(plugin, device)
    return Backend(plugin, "cpu")


def _family(device: str | None) -> str | None:
    return device.lower().partition(":")[0] if device else None


def _fastest(family: str | None) -> str | None:
    """Asking whether a GPU library works is slow, so none is asked after the first that does."""
    plugins = [plugin for plugin in registry().classes("projector").values() if issubclass(plugin, Projector)]
    ranked = sorted(plugins, key=lambda plugin: -plugin.priority)
    return next((p.name for p in ranked if family in (None, *p.devices) and not why_unavailable(p)), None)


def _lacks(plugin: Projector, device: str | None) -> CtsdkError:
    return CtsdkError(f"The projector '{plugin.name}' runs on {', '.join(plugin.devices)}, not on `device={device}`.")


def projector(
    grid: Grid,
    views: Trajectory,
    name: str | Projector | None = None,
    *,
    device: str | None = None,
    options: Settings = None,
) -> Operator:
    """Make the operator A that projects volumes into views, p = A x.

    Args:
        grid: Where the volumes' voxels lie.
        views: The views, in the same coordinates.
        name: A projector's name, or the object. Default: the fastest that works.
        device: "cpu", "cuda" or "mps". Default: the fastest that works.
        options: Options of the plugins, keyed "PLUGIN.KEY".

    Returns:
        The operator, which has `forward` and `adjoint`.

    >>> views = ctsdk.Trajectory.from_vectors([100, 0, 0, -100, 0, 0, 0, 1, 0, 0, 0, 1], (5, 5))
    >>> operator = ctsdk.projector(ctsdk.Grid((8, 8, 8)), views)
    >>> round(float(operator.forward(np.ones((8, 8, 8)))[0, 2, 2]), 1)  # the mm that the central ray runs in the cube
    8.0
    """
    if name is not None:
        named = create_plugin("projector", name, options)
        # No network runs here, so the device can only be meant for the projector.
        if _family(device) not in (None, "auto", *named.devices):
            raise _lacks(named, device)
    backend = choose_backend(name, device, options)
    check_settings(options, backend.plugin)
    return backend(grid, views)
