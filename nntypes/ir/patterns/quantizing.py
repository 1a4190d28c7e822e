"""Moved."""

from nntypes.ir.patterns.quantization import dequantize as dequantize  # FORWARD
from nntypes.ir.patterns.quantization import dequantize_constant as dequantize_constant  # FORWARD
from nntypes.ir.patterns.quantization import dequantizer as dequantizer  # FORWARD
from nntypes.ir.patterns.quantization import requantize as requantize  # FORWARD
from nntypes.ir.patterns.quantization import same_quantization as same_quantization  # FORWARD

alike = same_quantization  # FORWARD
real = dequantize  # FORWARD
widen = dequantize_constant  # FORWARD
to_real_numbers = dequantizer  # FORWARD
