"""Each operation's signature, said once as data.

The table drives validation, required versions, argument names in messages and kernels, the
builder's short form, the removal of default arguments, `explain` and the operation reference.
IF and WHILE are not here, as their signatures are their subgraphs'.

Start at `terms`, in which each family's table is written. `matching` checks an operation.
"""

from nntypes.hal.enums import OperationType
from nntypes.validation.signatures.images import DETECTION, IMAGES
from nntypes.validation.signatures.recurrent import RECURRENT
from nntypes.validation.signatures.tensors import ARITHMETIC, MOVEMENT
from nntypes.validation.signatures.terms import Signature

SIGNATURES: dict[int, Signature] = {
    OperationType[name]: signature
    for names, signature in (ARITHMETIC | IMAGES | MOVEMENT | RECURRENT | DETECTION).items()
    for name in names.split()
}
