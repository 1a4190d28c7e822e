"""Reading the NNAPI model in a PyTorch export, without torch and without running its code.

Start at `read_pytorch`. `archive` opens the zip, `inert_pickle` reads its pickle as plain data, and
`blob` parses the serialized NNAPI model.
"""

from nntypes.formats.pytorch.archive import Archive
from nntypes.formats.pytorch.blob import read_blob
from nntypes.hal import canonical

__all__ = ["read_pytorch"]


def read_pytorch(data: bytes) -> canonical.Model:
    """The model in a `.ptl` or `.pt` file as PyTorch hands it to NNAPI, valid or not."""
    archive = Archive(data)
    module = archive.nnapi_module()
    weights = [archive.tensor_bytes(weight) for weight in module.weights]
    return read_blob(archive.tensor_bytes(module.blob), weights, module.relaxed)
