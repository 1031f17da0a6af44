from .devices import pick_device as pick_device
from .folder import describe as describe
from .folder import fingerprint as fingerprint
from .folder import load_weights as load_weights
