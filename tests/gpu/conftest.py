from types import SimpleNamespace

import pytest
import torch

from ctsdk_astra.projector import AstraProjector
from ctsdk_tigre.projector import TigreProjector
from gpu.pretend import pretend_gpu
from gpu.stand_ins import Astra, Tigre


@pytest.fixture
def pretend(monkeypatch):
    """A machine with a GPU, ASTRA and TIGRE."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for plugin in AstraProjector, TigreProjector:
        monkeypatch.setattr(plugin, "_proven", True)
    with pretend_gpu(monkeypatch) as memory:
        yield SimpleNamespace(memory=memory, astra=Astra(monkeypatch), tigre=Tigre(monkeypatch, memory))
    torch.set_num_threads(threads)
