"""Formats read and write other programs' files."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from ctsdk._base.errors import CtsdkError
from ctsdk.data.acquisition import Acquisition, Pitch, Shape
from ctsdk.interfaces.plugin import Plugin


class Format(Plugin):
    """A file format, picked by its `extensions`. Override the methods that it can do.

    ctsdk turns any error of a reader into a message about the file, and makes a writer's output appear whole or
    not at all. Import slow libraries inside the methods, since every command that opens a file lists the formats.

    Attributes:
        holds: "volume", "scan", "plan" or "part".
        extensions: In lower case, with the dot.
        companions: The extensions of files that `write` puts beside its `path`.

    >>> class Text(ctsdk.Format):
    ...     name, holds, extensions = "text", "volume", (".txt",)
    ...     def write(self, path, volume):
    ...         np.savetxt(path, np.ravel(volume.data))
    >>> Text.does("write"), Text.does("read")
    (True, False)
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

    def read_geometry(self, path: Path, detector_shape: Shape, pixel_size: Pitch) -> Acquisition:
        """The `geometry` of `import_scan`, in a format that holds plans. The default takes the views of `read`.

        `detector_shape` is the images' rows and columns, and `pixel_size` the mm between rows and between columns.
        Each is None if only the file can say.
        """
        plan = self.read(path)
        return Acquisition(plan.views, plan.scanner, plan.part_pose, regions=plan.regions)

    @classmethod
    def does(cls, method: str) -> bool:
        """Whether the format has its own `read`, `write` or `read_geometry`."""
        return getattr(cls, method) is not getattr(Format, method)
