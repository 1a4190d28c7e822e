"""Moved."""

from nntypes.ir.patterns.high_rank import (
    strided_slice_at_any_rank as strided_slice_at_any_rank,  # FORWARD
)
from nntypes.ir.patterns.movement import AxisSlice as AxisSlice  # FORWARD
from nntypes.ir.patterns.movement import concatenate as concatenate  # FORWARD
from nntypes.ir.patterns.movement import strided_slice as strided_slice  # FORWARD

cut = strided_slice  # FORWARD
cut_at_any_rank = strided_slice_at_any_rank  # FORWARD
Cut = AxisSlice  # FORWARD
