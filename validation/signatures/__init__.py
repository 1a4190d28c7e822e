"""Each operation's signature, said once as data.

The table drives validation, required versions, argument names in messages and kernels, the
builder's short form, the removal of default arguments, `explain` and the operation reference.
IF and WHILE are not here, as their signatures are their subgraphs'.

Start at `terms`, in which each family's module writes its table. `matching` checks an operation.
"""

from nntypes.hal.enums import OperationType
from nntypes.validation.signatures import arithmetic, detection, images, movement, recurrent
from nntypes.validation.signatures.terms import Signature

SIGNATURES: dict[int, Signature] = {
    OperationType[name]: signature
    for family in (arithmetic, images, movement, recurrent, detection)
    for names, signature in family.TABLE.items()
    for name in names.split()
}
