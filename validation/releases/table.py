"""Every known fault of the CPU code of Android 8.1, 9 and 10.

The facts come from `common/` in LineageOS/android_packages_modules_NeuralNetworks, at 9a3580339
(8.1), 716043724 (9) and 654b735b8 (10).
"""

from nntypes.hal.enums import OperationType as Op
from nntypes.hal.versions import HalVersion
from nntypes.validation.releases import conditions as meets
from nntypes.validation.releases.fault import Effect, ReleaseFault

ANDROID_8_1, ANDROID_9, ANDROID_10 = OLD_RELEASES = (
    HalVersion.V1_0,
    HalVersion.V1_1,
    HalVersion.V1_2,
)

RELEASE_FAULTS: tuple[ReleaseFault, ...] = (
    ReleaseFault(
        "convolution-scale",
        (ANDROID_8_1, ANDROID_9),
        (Op.CONV_2D, Op.DEPTHWISE_CONV_2D),
        "is quantized, with an output scale that is not above its input's times its filter's",
        Effect.FAILS,
        "The kernel can only scale its sums down. Android's validator means to refuse such a model "
        "before 1.2, but compares the wrong scale.",
        "give the convolution a larger output scale, and rescale its result with an ADD",
        meets.multiplier_reaches_1,
    ),
    ReleaseFault(
        "depthwise-channels",
        OLD_RELEASES,
        (Op.DEPTHWISE_CONV_2D,),
        "has too many output channels",
        Effect.CRASHES,
        "The kernel never advances if one pixel's sums don't fit its buffer. That holds 1,024 "
        "channels on 8.1, and 2,048 on 9. On 10 it holds 2,048 quantized channels, or 4,832 float "
        "ones going by TFLite's source, and a per-channel filter has no limit.",
        "convolve the channels in groups of at most 1,024 on 8.1, or 2,048 later",
        meets.too_many_filters,
    ),
    ReleaseFault(
        "fully-connected-rows",
        (ANDROID_8_1, ANDROID_9),
        (Op.FULLY_CONNECTED,),
        "has a float input of a shape whose rows are miscounted",
        Effect.WRONG,
        "The kernel multiplies the input's sizes from the last one on, and expects to reach the "
        "weights' depth exactly once. With a depth of 3 it goes wrong on [3, 3] and [2, 3, 3], and "
        "with a depth of 4 on [2, 6]. Android 9 is right where the number of rows equals the "
        "depth. An open size is warned of if it would go wrong at 8 or less.",
        "reshape the input to [rows, depth], or if those are equal use a 1x1 CONV_2D",
        meets.miscounts_rows,
    ),
    ReleaseFault(
        "average-window",
        OLD_RELEASES,
        (Op.AVERAGE_POOL_2D,),
        f"is quantized, with a window of more than {meets.MOST_AVERAGED} elements",
        Effect.WRONG,
        "The sum is kept in 16 bits, and wraps around.",
        "pool in stages, or sum with a DEPTHWISE_CONV_2D",
        meets.window_overflows,
    ),
    ReleaseFault(
        "pooling-channels",
        (ANDROID_8_1, ANDROID_9),
        (Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D),
        f"is quantized, with more than {meets.MOST_POOLED_CHANNELS:,} channels",
        Effect.CRASHES,
        "The kernel writes past a buffer on the stack.",
        f"pool the channels in groups of at most {meets.MOST_POOLED_CHANNELS:,}",
        meets.too_deep_to_pool,
    ),
    ReleaseFault(
        "l2-pool-activation",
        (ANDROID_8_1, ANDROID_9),
        (Op.L2_POOL_2D,),
        "has the activation RELU1 or RELU6",
        Effect.WRONG,
        "The kernel ignores the activation.",
        "apply the activation as an operation of its own",
        meets.has_upper_clamp,
    ),
    ReleaseFault(
        "pad-rank",
        (ANDROID_9,),
        (Op.PAD,),
        "has an input of a rank other than 4",
        Effect.FAILS,
        "The code that works out the output's shape insists on rank 4.",
        "pad at rank 4",
        meets.rank_is_not_4,
    ),
    ReleaseFault(
        "quantized-mean",
        (ANDROID_9,),
        (Op.MEAN,),
        "is quantized",
        Effect.WRONG,
        "The sum is kept in 8 bits, and wraps around. Only the mean of a single element is safe.",
        "use AVERAGE_POOL_2D",
        meets.sums_bytes,
    ),
    ReleaseFault(
        "omitted-argument",
        (ANDROID_9,),
        (Op.SQUEEZE, Op.TRANSPOSE),
        "has its second input omitted",
        Effect.FAILS,
        "The executor requires every input of these operations.",
        "supply the axes or the permutation",
        meets.second_input_omitted,
    ),
    ReleaseFault(
        "no-axis-left",
        (ANDROID_9,),
        (Op.MEAN, Op.SQUEEZE, Op.STRIDED_SLICE),
        "drops every axis of its input",
        Effect.FAILS,
        "The result gets rank 0 and not the shape [1]. That fails as a model's output, and as the "
        "input of most operations. RESHAPE and the operations that broadcast accept it.",
        "follow it with a RESHAPE to [1]",
        meets.drops_every_axis,
        needs_rank_read=True,
    ),
    ReleaseFault(
        "sparse-projection",
        (ANDROID_8_1, ANDROID_9),
        (Op.LSH_PROJECTION,),
        "has the type SPARSE (3)",
        Effect.FAILS,
        "That type came with Android 10, though no validator asks for 1.2.",
        "use SPARSE_DEPRECATED (1), and add each hash function's offset in the app",
        meets.is_new_sparse,
    ),
    ReleaseFault(
        "instance-variance",
        (ANDROID_10,),
        (Op.INSTANCE_NORMALIZATION,),
        "has an input whose mean need not be 0",
        Effect.WRONG,
        "The kernel takes the mean of the squares for the variance.",
        "spell the normalization out with MEAN, SUB, MUL and SQRT",
        meets.has_several_pixels,
    ),
    ReleaseFault(
        "cast-rank",
        (ANDROID_10,),
        (Op.CAST,),
        "has an output of unknown rank",
        Effect.FAILS,
        "The code that works out the output's shape compares its rank with the input's first. A "
        "request that gives a model output's dimensions gets past that.",
        "declare the output's rank",
        meets.output_rank_undeclared,
        observed=False,
    ),
    ReleaseFault(
        "parallel-linking",
        (ANDROID_10,),
        (Op.BIDIRECTIONAL_SEQUENCE_RNN, Op.BIDIRECTIONAL_SEQUENCE_LSTM),
        "has an auxiliary input and no weights for it",
        Effect.FAILS,
        "Parallel linking, in which the backward cell reads the auxiliary input, came after "
        "Android 10. Some such models crash it.",
        "run each direction as a unidirectional operation",
        meets.links_in_parallel,
    ),
    ReleaseFault(
        "svdf-rank",
        (ANDROID_8_1,),
        (Op.SVDF,),
        "has a rank above 1",
        Effect.FAILS,
        "The rank is ignored, so each filter is taken for a unit.",
        "spell it out with FULLY_CONNECTED and MUL",
        meets.rank_is_above_1,
    ),
    ReleaseFault(
        "svdf-state",
        (ANDROID_8_1,),
        (Op.SVDF,),
        "reads and writes a state",
        Effect.WRONG,
        "The state is laid out with one element fewer for each filter than later releases give it.",
        "spell it out with FULLY_CONNECTED and MUL",
        meets.always,
    ),
    ReleaseFault(
        "cell-relu1",
        (ANDROID_8_1,),
        (Op.LSTM, Op.SVDF),
        "has the activation RELU1",
        Effect.CRASHES,
        "The code that applies a cell's activation does not know RELU1, and ends the process.",
        "use another activation, or for SVDF apply RELU1 as an operation of its own",
        meets.cell_has_relu1,
        observed=False,
    ),
)
