import numpy as np
import pytest

import nntypes


def convnet(shape, flatten=(-1, 2)):
    b = nntypes.ModelBuilder()
    x = b.input(shape, name="image")
    y = b.op("CONV_2D", x, np.ones((2, 3, 3, 3), "f"), np.zeros(2, "f"), padding="valid")
    b.output(b.op("RESHAPE", b.op("RELU", y), list(flatten)))
    return b.finish()


def output_shape(model):
    return model.main.operands[model.main.output_indexes[0]].dimensions


@pytest.mark.parametrize("version", ["1.0", "1.3", "aidl-1", "canonical"])
@pytest.mark.parametrize("declared", [[None, None, None, 3], [1, 4, 4, 3]])
@pytest.mark.parametrize("key", [0, "image", "0", np.int64(0)])
def test_the_rest_is_inferred_anew(version, declared, key):
    model = nntypes.convert(convnet(declared), version)
    sized = nntypes.with_input_shapes(model, {key: [2, 6, 5, 3]})
    assert type(sized) is type(model)
    assert output_shape(sized) == (24, 2)
    assert sized.main.operations == model.main.operations
    assert sized.main.operand_names == model.main.operand_names
    assert nntypes.validate(sized, shapes=True).ok
    assert nntypes.run(sized, [np.ones((2, 6, 5, 3), "f")])[0].tolist() == [[27, 27]] * 24


def test_the_rank_can_change():
    b = nntypes.ModelBuilder()
    b.output(b.op("RELU", b.op("TANH", b.input([4]))))
    assert output_shape(nntypes.with_input_shapes(b.finish(), {0: [2, 3]})) == (2, 3)


def test_a_size_that_is_baked_in_is_named():
    with pytest.raises(nntypes.ConversionError, match="RESHAPE"):
        nntypes.with_input_shapes(convnet([1, 4, 4, 3], (4, 2)), {0: [2, 4, 4, 3]})


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ({"imag": [1]}, 'did you mean "image"'),
        ({"zzz": [1]}, 'it has "image"'),
        ({1: [1]}, "there is no input 1"),
        ({0: [1, 0]}, "each from 1"),
        ({0: [1.5]}, "expected a size"),
        ({0: 3}, "expected a list of sizes"),
        ({0: []}, "is TENSOR_FLOAT32"),
        ({0: [1, 4, 4, 3], "image": [2, 4, 4, 3]}, "two shapes"),
        ([[1]], "expected shapes by input"),
        ({0: [1, 4, 4, 5]}, "can't take these input shapes"),
    ],
)
def test_a_wrong_request_is_named(shapes, words):
    with pytest.raises(nntypes.Error, match=words):
        nntypes.with_input_shapes(convnet([1, 4, 4, 3]), shapes)
