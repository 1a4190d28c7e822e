"""Matrix products."""

import math

from nntypes.hal.enums import OperandType
from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.products import Products


@kernel("FULLY_CONNECTED")
def _fully_connected(call: KernelCall) -> Array:
    weights = call.array("weights")
    products = call.remembered(_dense_products)
    call.reserve(math.prod(call.output_shape()) * products.bytes_per_sum)
    rows = products.left(call.array("input")).reshape(-1, weights.shape[1])
    return products.finish(products.matmul(rows, products.right(weights).T), products.bias(call))


def _dense_products(call: KernelCall) -> Products:
    return Products(call, depth=call.array("weights").shape[1])


@kernel("BATCH_MATMUL")
def _batch_matmul(call: KernelCall) -> Array:
    a, b = (
        call.array(name).swapaxes(-1, -2) if call.flag(f"adjoint_{name}") else call.array(name)
        for name in "ab"
    )
    if call["a"].type == OperandType.TENSOR_INT32:
        wrapped: Array = a @ b
        return wrapped
    products = Products(call, depth=a.shape[-1])
    call.reserve(math.prod(call.output_shape()) * products.bytes_per_sum)
    return products.finish(products.matmul(products.left(a), products.right(b)))
