"""Plans in Zarr."""

from pathlib import Path

import numpy as np

from ctsdk.data.plan import Plan
from ctsdk.geometry.ball import balls
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.io.stores.parts import read_part, write_part
from ctsdk.io.stores.store import Store, create_store, write_array
from ctsdk.physics.scanner import Scanner


def write_plan(path: Path, plan: Plan) -> None:
    group = create_store(
        path,
        "plan",
        plan.made_by,
        detector_shape=list(plan.candidates.detector_shape),
        scanner=plan.scanner and plan.scanner.model_dump(mode="json"),
        part_pose=plan.part_pose.tolist(),
        selector=plan.selector,
        scored=plan.scores is not None,
        diagnostics=plan.diagnostics,
        regions=[list(ball) for ball in plan.regions],
        defect_size=plan.defect_size,
        predicted=plan.predicted,
        goal=plan.goal,
        smallest_visible=plan.smallest_visible,
        table_angles=None if plan.table_angles is None else plan.table_angles.tolist(),
        via_after=None if plan.via_after is None else plan.via_after.tolist(),
        fixture=plan.fixture is not None,
    )
    if plan.fixture is not None:
        write_part(path / "fixture", plan.fixture)
    write_array(group, "candidates", plan.candidates.vectors, ("candidate", "vector"))
    write_array(group, "indices", plan.indices, ("view",))
    if plan.via is not None:
        write_array(group, "via", plan.via.vectors, ("via", "vector"))
    if plan.scores is not None:
        write_array(group, "scores", plan.scores, ("candidate",))


def read_plan(store: Store) -> Plan:
    header = store.header
    return Plan(
        Trajectory.from_vectors(store.read("candidates"), header["detector_shape"]),
        store.read("indices"),
        scanner=header["scanner"] and Scanner.stored(header["scanner"]),
        part_pose=np.array(header["part_pose"]),
        scores=store.read("scores") if header["scored"] else None,
        regions=balls(header["regions"], "region"),
        fixture=read_part(Store(store.path, inner="fixture/")) if header.get("fixture") else None,
        via=Trajectory.from_vectors(store.read("via"), header["detector_shape"]) if header.get("via_after") else None,
        table_angles=np.array(header["table_angles"]) if header.get("table_angles") else None,
        via_after=np.array(header["via_after"]) if header.get("via_after") else None,
        predicted=header.get("predicted"),
        goal=header.get("goal"),
        smallest_visible=header.get("smallest_visible"),
        **{key: header[key] for key in ("selector", "diagnostics", "defect_size", "made_by")},
    )
