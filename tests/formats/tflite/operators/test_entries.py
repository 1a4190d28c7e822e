"""The plain facts in the entries: against LiteRT where it can tell, and all against facts.txt.

LiteRT's Python package has no converter, so nothing can recompute a version. After a deliberate
change, check it against `op_version.cc` and run: python -m tests.formats.tflite.operators.test_entries
"""

from pathlib import Path

import numpy as np
import pytest

from nntypes.formats.tflite import operators
from nntypes.formats.tflite.format.records import Operator
from nntypes.formats.tflite.format.writer import write_file
from nntypes.formats.tflite.operators import ENTRIES, delegated_entries, latest_version
from nntypes.formats.tflite.operators.terms import numerics as num
from nntypes.formats.tflite.operators.terms.mapping import never
from nntypes.formats.tflite.operators.terms.requirements import NewestVersion
from tests.formats.tflite.operators.uses import USES, X, f, sketched
from tests.support.tflite_records import interpreter

FACTS = Path(__file__).with_name("facts.txt")


def plain_fields(record):
    """The fields that are data and not at their defaults."""
    return [
        f"{field}={value}"
        for field, default in record._field_defaults.items()
        if (value := getattr(record, field)) != default and type(value) in (str, int, float, bool, slice, tuple)
    ]  # fmt: skip


def facts():
    lines = []
    for name, entry in (ENTRIES | delegated_entries()).items():
        found = plain_fields(entry) + ["int8_as_uint8=never"] * (entry.int8_as_uint8 is never)
        found += [f"promises {each.name}" for each in entry.numerics]
        if entry.mapping_changes_in:
            found.append(f"mapping_changes_in={entry.mapping_changes_in}")
        for row in entry.requires:
            if isinstance(row, NewestVersion):
                found += [f"version {n} is for {what}" for n, (what, _) in row.features.items()]
        lines += [f"{name}: {fact}" for fact in found]
    return sorted(lines)


def test_no_fact_changes_unnoticed():
    assert facts() == FACTS.read_text().splitlines()


def test_an_unknown_operator_promises_nothing():
    for operator in Operator("BUILTIN_999", (), ()), Operator("CUSTOM", (), (), custom_code="Mine"):
        assert not any(map(operators.entry_of(operator).promises, num.Numerics))


def test_facts_that_need_another_have_it():
    for name, entry in ENTRIES.items():
        if entry.hybrid_weights or entry.reads_one_scale or entry.scales_axis is not None:
            assert entry.hybrid_input is not None, name
        if entry.promises(num.SATURATES):
            assert np.isfinite(entry.bound), name


def test_no_operator_has_two_entries():
    names = [name for family in operators._FAMILIES for key in family.TABLE for name in key.split()]
    assert len(names) == len(ENTRIES)


@pytest.mark.parametrize("use", {use[0]: use for use in USES}.values(), ids=lambda use: use[0])
def test_litert_has_a_kernel_for_the_latest_version(use):
    sketch = sketched(*use)
    # LiteRT 2.4.1 registers neither of these at version 5, which is for int16.
    version = latest_version(use[0]) - (use[0] in ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"))
    sketch.operators[0] = sketch.operators[0]._replace(version=version)
    interpreter(write_file(sketch.file()))


SELECTING = [
    *[use for use in USES if ENTRIES[use[0]].moves or ENTRIES[use[0]].picks],
    ("PADV2", [X, [[0, 1], [2, 1]], f()], {}),
]


@pytest.mark.parametrize("use", SELECTING, ids=lambda use: use[0])
def test_results_hold_only_elements_of_the_inputs_that_are_moved_or_picked(use):
    sketch, entry = sketched(*use), ENTRIES[use[0]]
    run = interpreter(write_file(sketch.file()), experimental_preserve_all_tensors=True)
    run.allocate_tensors()
    rng = np.random.default_rng(0)
    for found in run.get_input_details():
        # Integers are indexes, and so stay 0.
        run.set_tensor(found["index"], rng.random(found["shape"]).astype(found["dtype"]))
    run.invoke()

    def elements(indexes):
        shapes = {found["index"]: found["shape"] for found in run.get_tensor_details()}
        return {x for i in indexes if shapes[i].all() for x in run.get_tensor(i).flat}

    (operator,) = sketch.operators
    assert elements(operator.outputs) <= {0, *elements(operator.inputs[entry.moves or entry.picks])}


if __name__ == "__main__":
    FACTS.write_text("".join(f"{line}\n" for line in facts()))
