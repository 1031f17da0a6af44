"""The plugin. It imports Numba only when it inspects."""

import ctsdk


class DifferenceInspector(ctsdk.Inspector):
    """Defects of any shape from the difference volume, and the smallest pores by a matched filter."""

    name = "difference"

    def inspect(self, examination: ctsdk.Examination) -> ctsdk.Findings:
        from ctsdk_inspect.findings import findings

        return findings(examination)
