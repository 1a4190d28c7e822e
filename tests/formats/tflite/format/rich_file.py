"""A file that uses every part of the format."""

import io
import zipfile

from nntypes.formats.tflite.format.records import (
    AbsentOptions,
    DamagedText,
    ExternalBuffer,
    Level,
    Metadata,
    Operator,
    Quantization,
    SignatureDef,
    Sparsity,
    Subgraph,
    Tensor,
    TfliteFile,
    VariantElement,
    options_of,
)
from nntypes.formats.tflite.format.schema import Variant

WEIGHTS = bytes(range(24))
BLOCKS = Variant(
    "BlockwiseQuantization", {"scales": 7, "zero_points": -1, "block_size": 32, "block_shape": ()}
)
ROWS = Level(
    "SPARSE_CSR", 0, Variant("Uint8Vector", {"values": (0, 1, 2)}), Variant("Int32Vector", {"values": (2, 0)})
)  # fmt: skip
TENSORS = [
    Tensor("in", "float32", (1, 3), shape_signature=(-1, 3)),
    Tensor("unused", "float32", (1,), b"dead"),
    Tensor("weights", "float32", (2, 3), WEIGHTS),
    Tensor("same weights", "int8", (2, 12), WEIGHTS, Quantization((0.5, 2.0), (0, 1), 0, (-1.0,), (1.0,))),
    Tensor("sparse", "int8", (2, 3), b"\1\2", sparsity=Sparsity((0, 1), (), [Level("DENSE", 2), ROWS])),
    Tensor(DamagedText(b"caf\xe9"), "variant", (), has_rank=False, variant_elements=(VariantElement((2,), "type 99", True),)),
    Tensor("blocks", "int4", (2, 32), bytes(32), Quantization(details=BLOCKS)),
    Tensor("scales", "float16", (2, 1), external_buffer=5),
    Tensor("state", "type 77", (1,), is_variable=True),
    Tensor("no elements", "int32", (0,), b""),
    *[Tensor(f"out{n}", "float32", (1, 2)) for n in range(5)],
]  # fmt: skip
COMPOSITE = options_of(
    "STABLEHLO_COMPOSITE", name="odml.rms_norm", decomposition_subgraph_index=1, composite_attributes=b"\1\2"
)  # fmt: skip
OPERATORS = [
    Operator("FULLY_CONNECTED", (0, 2, -1), (10,), options_of("FULLY_CONNECTED", fused_activation_function=9), 5),
    Operator("CUSTOM", (3, 4, 5), (11,), custom_code="Mine", custom_options=bytes(range(250)) * 5, intermediates=(9,)),
    Operator("STABLEHLO_COMPOSITE", (6,), (12,), COMPOSITE, debug_metadata_index=3),
    Operator("BUILTIN_300", (8,), (13,), mutating_variable_inputs=(True,)),
    Operator("CONV_2D", (0, 2), (14,), AbsentOptions("CONV_2D", (Variant("SoftmaxOptions", {"beta": 2.0}),))),
]  # fmt: skip
RICH_FILE = TfliteFile(
    [
        Subgraph(TENSORS, (0,), (10, 14), OPERATORS, "main", 2),
        Subgraph(TENSORS[:1], (0,), (0,), []),
    ],
    description="made by hand",
    metadata=[Metadata("min_runtime_version", b"1.5.0")],
    signatures=[SignatureDef("serve", 0, (("x", 0),), (("y", 10),), "old")],
    buffers=[None, b"old metadata"],
    metadata_buffers=(1,),
    external_groups=["weights.bin"],
    external_buffers=[ExternalBuffer(5, 0, 2**40, 4, "plain")],
)


def with_zip(data, offsets_count_from_the_model):
    end = io.BytesIO(data if offsets_count_from_the_model else b"")
    with zipfile.ZipFile(end, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
        archive.writestr("größe.txt", "x" * 500, zipfile.ZIP_DEFLATED)
        archive.comment = b"packed"
    return end.getvalue() if offsets_count_from_the_model else data + end.getvalue()
