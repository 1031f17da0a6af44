"""Formats read and write other programs' files."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from ctsdk._base.errors import CtsdkError
from ctsdk.interfaces.plugin import Plugin

if TYPE_CHECKING:
    from ctsdk.data.acquisition import Acquisition


class Format(Plugin):
    """A file format, picked by its `extensions`. Override the methods that it can do.

    ctsdk turns any error of a reader into a message about the file, and makes a writer's output appear whole or
    not at all. Import slow libraries inside the methods, since every command that opens a file lists the formats.
    """

    kind = "format"
    holds: ClassVar[Literal["volume", "scan", "plan", "part"]]
    extensions: ClassVar[tuple[str, ...]]  # in lower case, with the dot
    companions: ClassVar[tuple[str, ...]] = ()  # extensions of files that `write` puts beside its `path`

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        """Whether a folder is this format's, or a file whose extension other formats have too."""
        return path.is_file()

    def read(self, path: Path) -> Any:
        """The Volume, Scan, Plan or Part in a file. To stream, give a `ctsdk.Stack` in place of its array."""
        raise CtsdkError(f"{path}: the format {self.name} cannot be read as a {self.holds}.")

    def write(self, path: Path, value: Any) -> None:
        """Write to `path`, which does not exist yet. A volume's or scan's values may still be on disk."""
        raise CtsdkError(f"The format {self.name} ({', '.join(self.extensions)}) can be read but not written.")

    def read_geometry(
        self, path: Path, detector_shape: tuple[int, int] | None, pixel_size: tuple[float, float] | None
    ) -> "Acquisition":
        """For `import `geometry``, in a format that holds plans. The default takes the views of `read`.

        `detector_shape` is the images' rows and columns, and `pixel_size` the mm between rows and between columns.
        Each is None if only the file can say.
        """
        from ctsdk.data.acquisition import Acquisition

        plan = self.read(path)
        return Acquisition(plan.views, plan.scanner, plan.part_pose, regions=plan.regions)

    @classmethod
    def does(cls, method: str) -> bool:
        """Whether the format has its own `read`, `write` or `read_geometry`."""
        return getattr(cls, method) is not getattr(Format, method)
