"""Chest CT and its radiographs: what generators, their training and their scoring share."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
