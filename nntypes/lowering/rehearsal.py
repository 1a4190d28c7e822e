"""Moved."""

from nntypes.lowering.dry_run import DryRun as DryRun  # FORWARD

Rehearsal = DryRun  # FORWARD
