"""Inspectors find the defects in a registered scan."""

from abc import ABC, abstractmethod

import numpy as np

from ctsdk._base.threads import one_blas_thread
from ctsdk.inspection.examination import Examination
from ctsdk.inspection.findings import KINDS, Defect, Findings
from ctsdk.interfaces.plugin import Plugin


class Inspector(Plugin, ABC):
    """A method of finding defects. ctsdk registers the model before it, and gives the verdict after it.

    >>> class Blind(ctsdk.Inspector):
    ...     name = "blind"
    ...     def inspect(self, examination):
    ...         return ctsdk.Findings(smallest_visible=None)
    >>> ctsdk.inspect(*ctsdk.testing.InspectorContract.case(), inspector=Blind()).verdict
    'inconclusive'
    """

    kind = "inspector"

    @abstractmethod
    def inspect(self, examination: Examination) -> Findings:
        """What is in `examination.region`, in its coordinates. The same scan must give the same findings."""

    @one_blas_thread()
    def checked(self, examination: Examination) -> Findings:
        """`inspect`, before refusing a faulty result."""
        if not isinstance(found := self.inspect(examination), Findings):
            raise self.fault(f"a {type(found).__name__}, not a ctsdk.Findings")
        for defect in found.defects:
            if not isinstance(defect, Defect) or defect.kind not in KINDS:
                raise self.fault(f"a defect that is no ctsdk.Defect of a kind among {', '.join(KINDS)}")
            if np.shape(defect.position) != (3,) or not np.isfinite([*defect.position, defect.diameter]).all():
                raise self.fault("a defect whose position or diameter is not finite")
        if found.smallest_visible is not None and not found.smallest_visible > 0:
            raise self.fault("a smallest visible pore that is not above 0")
        return found
