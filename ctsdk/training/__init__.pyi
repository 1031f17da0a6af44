from .folder import describe as describe
from .folder import fingerprint as fingerprint
from .folder import load_weights as load_weights
from .precision import fast_precision as fast_precision
from .processes import follow_first as follow_first
from .processes import pick_device as pick_device
from .processes import summed as summed
from .processes import wait_for_all as wait_for_all
