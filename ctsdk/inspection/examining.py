"""The settings of an inspection, and a scan with its model registered: `examine`."""

from types import SimpleNamespace
from typing import Any, TypedDict, Unpack

from ctsdk._base.arguments import keywords
from ctsdk._base.errors import CtsdkError
from ctsdk._base.paths import PathLike, is_path, suffix
from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.geometry.ball import balls
from ctsdk.inspection.examination import Examination
from ctsdk.inspection.region import SearchRegion
from ctsdk.interfaces.backend import choose_backend
from ctsdk.interfaces.projector import Projector
from ctsdk.interfaces.registry import Settings
from ctsdk.io.files import loaded
from ctsdk.parts.making import MESHES, Source, as_fixture
from ctsdk.physics.materials import Materials
from ctsdk.registration.model import Model
from ctsdk.registration.prior import load_prior, registered

DEFAULT_INSPECTOR = "difference"


class InspectionSettings(TypedDict, total=False):
    """The keywords that `inspect`, `examine` and `evaluate` take to describe an inspection. Lengths are in mm.

    >>> ctsdk.InspectionSettings(defect_size=1.5, whole=True)
    {'defect_size': 1.5, 'whole': True}
    """

    roi: Any
    """Where to look. Default: the scan's own regions, or else the part's, or else everywhere."""
    whole: bool
    """Whether to look everywhere in spite of stored regions."""
    defect_size: float
    """The diameter of the pore that must be visible for a pass. Default: 2."""
    false_alarm: float
    """The chance that noise fails a defect-free part. Default: 0.01."""
    fixture: Part | PathLike | None
    """A part or mesh that holds the part, in the rig's frame. Nothing within it is extra material."""
    material: Materials
    """The material of each mesh, if the object is not a stored part. A volume needs none."""
    units: str | None
    """The unit of a mesh that declares none."""
    voxel_size: float | None
    """Of a volume whose file gives none. For a scan: of its reconstruction, or with a model, of that."""
    projector: str | Projector | None
    """Default: the fastest that works."""
    device: str | None
    """Default: the fastest that works."""
    options: Settings
    """Options of the plugins, keyed "PLUGIN.KEY"."""


def checked(settings: InspectionSettings) -> SimpleNamespace:
    """With their defaults, `roi` as balls, and `fixture` as a part."""
    given = keywords(settings, InspectionSettings, defect_size=2.0, false_alarm=0.01)
    given.roi = balls(given.roi, "`roi`")
    if given.roi and given.whole:
        raise CtsdkError("Give `roi` or `whole=True`, not both.")
    if not 1e-4 <= given.defect_size <= 1e3:
        raise CtsdkError(f"`defect_size` is a diameter from 0.0001 to 1000 mm, not {given.defect_size:g}.")
    if not 1e-9 <= (chance := given.false_alarm) <= 0.5:
        raise CtsdkError(f"`false_alarm` is a chance from 1e-9 to 0.5, such as 0.01 for 1%, not {chance:g}.")
    is_mesh = is_path(given.fixture) and suffix(given.fixture) in MESHES
    given.fixture = as_fixture(given.fixture, "Al" if is_mesh else None)  # only its shape matters
    return given


class Examiner:
    """The model and the settings, checked once for any number of scans."""

    def __init__(self, object: Part | Source | Model, settings: InspectionSettings) -> None:
        self._given = given = checked(settings)
        self.backend = choose_backend(given.projector, given.device, given.options)
        self._object = object
        self.model = load_prior(object, given.material, given.units, given.voxel_size)
        if given.roi:
            SearchRegion(self.model, self.model, given.roi).survey()  # refuses an empty one

    def __call__(self, source: Scan | PathLike) -> Examination:
        scan, given = loaded(source, "scan"), self._given
        regions = () if given.whole else given.roi or scan.regions or self.model.regions
        registration = registered(scan, self.model, self._object, self.backend)
        return Examination(registration, regions, given.defect_size, given.false_alarm, given.fixture)


def examine(scan: Scan | PathLike, object: Part | Source, **settings: Unpack[InspectionSettings]) -> Examination:
    """What `inspect` gives its inspector, from the same arguments.

    Args:
        scan: A scan or its file.
        object: The defect-free part, as for `inspect`.
        **settings: The `InspectionSettings`.

    Returns:
        The scan with the model registered to it.

    >>> round(ctsdk.examine(*ctsdk.testing.InspectorContract.case()).registration.match, 1)
    1.0
    """
    return Examiner(object, settings)(scan)
