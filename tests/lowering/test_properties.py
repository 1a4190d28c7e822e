"""Random chains of operations, lowered and compared with their sources."""

import pytest

import nntypes
from nntypes.hal.versions import HalVersion
from nntypes.ir.assembly import assemble, disassemble
from nntypes.lowering.lower import lower_program
from nntypes.lowering.targets.target import target_of
from tests.support.lowering_checks import verified
from tests.support.operations import continuous_operations
from tests.support.release_cases import cpu_warnings

VERSIONS = ["1.3", "1.2", "1.1", "1.0"]
SEEDS = range(40)
FLOAT32, FLOAT16 = "TENSOR_FLOAT32", "TENSOR_FLOAT16"
UNSIGNED, SIGNED = "TENSOR_QUANT8_ASYMM", "TENSOR_QUANT8_ASYMM_SIGNED"


def network(seed, type):
    return nntypes.random_model(
        seed=seed, operations=continuous_operations(type), types=[type], size=3 + seed % 8
    )


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("type", [FLOAT32, FLOAT16, UNSIGNED, SIGNED], ids=str)
def test_a_lowered_model_matches_its_source(type, version):
    rewritten = 0
    for seed in SEEDS:
        model = network(seed, type)
        if lower_program(disassemble(model)[0], target_of(HalVersion(version))).ok:
            lowered = verified(model, version)
            fits = nntypes.compliant_with(model, version)
            is_sound = fits and not cpu_warnings(nntypes.convert(model, version))
            assert bool(lowered.rewrites) != is_sound
            assert not any(rewrite.lossy for rewrite in lowered.rewrites)
            rewritten += bool(lowered.rewrites)
    assert rewritten >= 3


@pytest.mark.parametrize("version", VERSIONS)
def test_any_operations_keep_their_results_or_are_refused(version):
    rewritten = 0
    for seed in range(len(nntypes.OperationType)):
        model = nntypes.random_model(seed=seed + 1000 * VERSIONS.index(version), size=2)
        if lower_program(disassemble(model)[0], target_of(HalVersion(version))).ok:
            rewritten += bool(verified(model, version).rewrites)
    assert rewritten >= 3


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_lossy_lowering_takes_what_is_left(version):
    lossy = 0
    for seed in SEEDS:
        model = network(seed, SIGNED)
        # Before 1.2, next to no operation takes a rank above 4.
        if max(len(operand.dimensions) for operand in model.main.operands) <= 4:
            lossy += any(rewrite.lossy for rewrite in verified(model, version, lossy=True).rewrites)
    # From 1.2 on, the exact rewrites take all of these models.
    assert bool(lossy) == (version != "1.2")


@pytest.mark.parametrize("lossy", [False, True])
def test_the_program_is_untouched_and_origins_are_kept(lossy):
    for seed in SEEDS:
        program, _ = disassemble(nntypes.random_model(seed=seed))
        before, origins = assemble(program), {node.origin for node in program.main.nodes}
        attempt = lower_program(program, target_of(HalVersion.V1_0), lossy=lossy)
        assert assemble(program) == before
        assert {node.origin for node in attempt.program.main.nodes} <= origins


def test_what_lowers_to_one_version_lowers_to_the_next():
    for seed in SEEDS:
        program, _ = disassemble(nntypes.random_model(seed=seed))
        stuck = [
            set(lower_program(program, target_of(HalVersion(version))).remaining)
            for version in VERSIONS
        ]
        assert stuck[0] <= stuck[1] <= stuck[2] <= stuck[3]
