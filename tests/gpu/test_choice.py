"""Which backend runs, and what users are told when one cannot."""

import sys

import astra
import numpy as np
import pytest
import torch
from astra import experimental

import ctsdk
from ctsdk.interfaces.backend import choose_backend
from ctsdk.testing import error
from ctsdk.testing.projectors import GRID, POSES, VOLUME
from ctsdk_astra.projector import AstraProjector
from ctsdk_tigre.projector import TigreProjector

VIEWS = POSES["axes and poles"]


def chosen(*arguments):
    backend = choose_backend(*arguments)
    return backend.plugin.name, backend.device


def test_the_default_is_the_fastest_on_the_device(pretend):
    assert chosen() == chosen(None, "CUDA") == ("astra", "cuda")
    assert chosen(None, "cpu") == chosen("cpu", "cuda") == ("cpu", "cpu")
    with pytest.raises(ctsdk.CtsdkError, match="'astra' runs on cuda, not on `device=cpu"):
        choose_backend("astra", "cpu")


@pytest.mark.parametrize(
    ("owner", "name", "broken", "cause"),
    [
        (astra, "use_cuda", lambda: False, "finds no GPU"),
        (experimental, "do_composite_FP", lambda _, __, ids: astra.data3d.store(*ids, 0), "trial projection wrong"),
        (astra, "projector3d", None, "not the ASTRA Toolbox 2.5"),
        (sys.modules["ctsdk_astra.projector"], "find_spec", lambda _: None, r"ctsdk\[astra\]"),
    ],
)
def test_a_broken_astra_is_never_the_default(pretend, monkeypatch, owner, name, broken, cause):
    monkeypatch.setattr(AstraProjector, "_proven", False)
    monkeypatch.setattr(owner, name, broken)
    assert chosen() == ("cpu", "cpu") and chosen(None, "cuda") == ("tigre", "cuda")
    with pytest.raises(ctsdk.CtsdkError, match=cause):
        choose_backend("astra")


def test_working_libraries_pass_their_trial(pretend, monkeypatch):
    for plugin in AstraProjector, TigreProjector:
        monkeypatch.setattr(plugin, "_proven", False)
        assert plugin.unavailable() is None
    assert pretend.astra.calls == pretend.tigre.calls == [1, 1]


def test_without_a_gpu_projector_the_device_still_serves_networks(pretend, monkeypatch):
    for plugin in AstraProjector, TigreProjector:
        monkeypatch.setattr(plugin, "unavailable", lambda: "Not here.")
    with pytest.warns(ctsdk.CtsdkWarning, match="stays on the CPU"):
        assert chosen(None, "cuda") == ("cpu", "cpu")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu():
    assert chosen() == ("cpu", "cpu")
    with pytest.raises(ctsdk.CtsdkError, match="needs an NVIDIA GPU"):
        ctsdk.projector(GRID, VIEWS, "astra")
    with pytest.raises(ctsdk.CtsdkError, match="`device=cuda` does not work"):
        ctsdk.projector(GRID, VIEWS, device="cuda")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "not CERN's TIGRE"),
        ("import _Ax_that_is_missing", "does not load"),
        (
            "import os\ndef geometry_default(**_): print('no kernel image', flush=True); os._exit(1)\nAx = 1",
            "no kernel",
        ),
    ],
)
def test_a_wrong_or_deadly_tigre_gets_a_message(tmp_path, monkeypatch, source, cause):
    (tmp_path / "tigre.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "tigre", None)
    del sys.modules["tigre"]
    monkeypatch.setattr(TigreProjector, "_proven", False)
    monkeypatch.setattr("ctsdk.interfaces.gpu.projector._why_no_gpu", lambda: None)
    with pytest.raises(ctsdk.CtsdkError, match=cause):
        ctsdk.projector(GRID, VIEWS, "tigre")


def test_views_go_in_batches_that_fit(pretend):
    operator = ctsdk.projector(GRID, VIEWS)
    whole = operator.forward(VOLUME)
    back = operator.adjoint(whole)
    pretend.memory.free = 2**27 + VOLUME.nbytes + 4 * 4 * whole[0].nbytes + 1
    assert np.array_equal(operator.forward(VOLUME), whole) and error(operator.adjoint(whole), back) < 1e-3
    assert pretend.astra.calls == [6, 6, 4, 2, 4, 2]


@pytest.mark.parametrize(("name", "free"), [("astra", 2**20), ("tigre", 2**32 - 1)])
def test_too_little_memory_gets_a_message_unless_torch_can_give_it_back(pretend, name, free):
    operator = ctsdk.projector(GRID, VIEWS[0], name)
    pretend.memory.free = free
    for call in lambda: operator.forward(VOLUME), lambda: ctsdk.projector(GRID, VIEWS, name):
        with pytest.raises(ctsdk.CtsdkError, match=r"GiB of GPU memory.*`projector='cpu'"):
            call()
    pretend.memory.cached = pretend.memory.total - free
    assert operator.forward(VOLUME).any()


@pytest.mark.parametrize("call", ["forward", "adjoint", "spread"])
def test_astra_running_out_of_memory_gets_a_message_and_leaves_nothing_linked(pretend, call):
    operator, data = ctsdk.projector(GRID, VIEWS), VOLUME if call == "forward" else np.ones(VIEWS.shape)
    pretend.astra.out_of_memory = True
    with pytest.raises(ctsdk.CtsdkError, match=r"Error allocating GPU memory.*`projector='cpu'"):
        getattr(operator, call)(data)
    pretend.astra.out_of_memory = False
    assert getattr(operator, call)(data).any() and not pretend.astra.linked


def test_the_memory_check_counts_the_spare_volumes_until_they_are_made(pretend):
    operator, image = ctsdk.projector(GRID, VIEWS[0]), np.ones(VIEWS[0].shape, "f4")
    least = 2**27 + VOLUME.nbytes + 4 * image.nbytes
    pretend.memory.free = least + 2 * VOLUME.nbytes - 1
    assert operator.forward(VOLUME).any()
    for call in operator.adjoint, operator.spread:
        with pytest.raises(ctsdk.CtsdkError, match="GiB of GPU memory"):
            call(image)
    pretend.memory.free += 1
    assert operator.spread(image).any()
    pretend.memory.free = least
    assert operator.spread(image).any()


def test_a_view_of_art_is_two_calls_and_makes_nothing_anew(pretend, monkeypatch):
    operator, volume = ctsdk.projector(GRID, VIEWS), torch.tensor(VOLUME, device="cuda")
    for second in False, True:
        if second:
            monkeypatch.setattr(astra, "create_projector", None)
            monkeypatch.setattr(ctsdk.GpuOperator, "_zeros", None)
        assert operator[3].spread(operator[3].forward(volume), out=volume, minimum=0) is volume
    assert pretend.astra.calls == [1] * 4


def test_tigre_takes_a_circle_in_one_call(pretend):
    views = ctsdk.Trajectory.facing(
        [(1, 0, 0), (1, 2, 0), (-3, 1, 0)], source_distance=80, detector_distance=120, pixel_size=1.4,
        detector_shape=(34, 41), center=GRID.center,
    )  # fmt: skip
    smooth = ctsdk.projector(GRID, views, "cpu").forward(VOLUME)
    ours, theirs = (ctsdk.projector(GRID, views, name).adjoint(smooth) for name in ("astra", "tigre"))
    assert error(theirs, ours) < 1e-3 and pretend.tigre.calls == [3]
