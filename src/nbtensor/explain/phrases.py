"""The remedies and notes of an explanation that depend on more than its finding."""

TRY = "Try `{code}`."
RESIZE_LAYER = "If the input is meant to have that size, try `{code}`."
OR_TRANSPOSE = " If its samples lie along axis 1, try `{code}` instead."
OR_TRANSPOSE_OTHER = " If the samples of {x} lie along axis 1, try `{code}` instead."
ONE_SAMPLE = (
    "{x} has {size:,} values in all. If they are one sample, give the model's input a batch "
    "axis with `.unsqueeze(0)`, and flatten the rest."
)
TIME_FIRST = "This loss takes time on axis 0 and the batch on axis 1. Try `{code}`."
FLATTEN_FIRST = "Flatten it first, with `{code}`. "
SMALLER_BATCH = "If axis 0 is the batch, as when the last one is smaller, try `{code}`."
UNREGISTERED = (
    "It is a plain attribute, so `.to()` has left it behind. Make it a buffer with "
    "`register_buffer`, or an `nn.Parameter`."
)
UNREGISTERED_LAYER = (
    "That layer is not registered in the model, so `.to()` has left it behind. Create it in "
    "`__init__`, and keep a list of layers in an `nn.ModuleList`."
)
OPTIMIZER_STATE = (
    "The optimizer's state was made or loaded before the model was moved. Move the model first."
)
MOVE_LAYER = 'Move the model with `.to("{device}")`.'
FROM_NUMPY = "Floats from numpy or pandas are float64 by default."
MIXED_WEIGHTS = (
    "The model has weights of both dtypes, such as `{a}` and `{b}`, so a later layer may fail "
    "too. Convert all of it with `.to(dtype)`, or run it under autocast."
)
FROM_PIXELS = "Pixels in uint8 go up to 255, so they need scaling as well. Try `{code} / 255`."
GREY_IMAGES = "For grey images, try `{code}`, which keeps the layer's weights."
ONE_OF_ITS_TENSORS = "Try `{code}`. Its tensors are: {keys}."
PICK_ONE = "Pass the one that you mean: {items}."
FIRST_OF_SEVERAL = "If the layer before it returns several results, as an LSTM does, pass on one."
LARGER_TABLE = "These values need a table of at least {rows:,} rows."
LONGER_SEQUENCE = (
    "These look like positions. Cut the sequence to {rows:,} tokens, or use a longer table."
)
WITH_LOGITS = "For raw scores, use `binary_cross_entropy_with_logits` or `nn.BCEWithLogitsLoss`."
SCALE_TARGETS = "Scale the targets to that range, or map the labels to 0 and 1."
RAW_SCORES = "If these are raw scores or log-probabilities, try `{code}`."
INVERT = "Invert a mask with `~{x}`. For arithmetic, use `{x}.float()`."
PASS_BATCH_FIRST = "If the batch is on axis 0, pass `batch_first=True`."
BATCH_FIRST = "If the batch is on axis 0, build it with `batch_first=True`."
NEW_LAST_AXIS = "To score each value under all of its row, add `.unsqueeze(-1)` to the value."
AS_LOGITS = "If these are raw scores, pass them as `logits=`."
MAKE_POSITIVE = (
    "If it is a layer's output, pass it through `softplus` or `exp`, and add a small eps."
)
LAST_POSITION = "To draw the next token, try `{code}`."
LABELS_AS_IDS = "-100 marks labels to ignore. In a model's input, put the padding id in its place."
LABELS_AS_INDICES = (
    "-100 marks labels to ignore. Index with `{x}.clamp(min=0)`, and mask those places afterwards."
)
TRUE_HIDES = (
    "Here True marks what is hidden. If 1 marks the tokens to keep, as in a tokenizer's mask, try "
    "`{x} == 0`. Otherwise try `{x}.bool()`."
)
IF_A_MASK = (
    "It holds only 0 and 1. If it is a mask, try `{code}`: `.long()` would pick rows 0 and 1."
)
ONE_CLASS_EACH = (
    "Give a target of 0 or 1 for each output. Or use cross entropy, with an output for each class "
    "and int64 labels. A model of transformers picks that loss for them, once its "
    "`config.problem_type` is reset to None."
)
UNPACK = "Unpack it first, with `pad_packed_sequence`."
NOT_WHOLE = "It holds fractions such as {value:.3g}, which a cast would cut off."
WHOLE_DIVISION = " If they come from a division, use `//`."
MIXED_LABELS = " To mix labels, mix their one-hot rows. To predict numbers, use `mse_loss`."
COUNT_FROM_ZERO = (
    "If the labels count from 1, subtract 1. Otherwise the model needs {classes:,} outputs."
)
INDICES_FROM_ONE = "If the indices count from 1, subtract 1."
PAIRS_IN_A_BATCH = "If these are the scores of all pairs, the labels are `torch.arange({size})`."
JITTER = (
    "Rounding can do that. Add about {size:.0e} times the identity, or build it and factorise it "
    "in float64."
)
AS_THE_SECOND = "Try `{code}` as the second operand."
MORE_CLASSES = "These labels need {classes:,} outputs, or numbering again from 0."
IGNORE_LABEL = (
    "If {value} means no label, write -100 in its place, or pass `ignore_index={value}`. If it is "
    "a class, number the classes from 0."
)
RENUMBER = "Its only values are {values:index}. If those are the classes, map them to 0 to {high}."
FROM_ONE_HOT = "These look one-hot, and it takes each class's number. Try `{code}`."
FROM_COMPLEX = "A cast would drop the imaginary part. For the magnitude, try `{code}`."
BEFORE_A_LINEAR_LAYER = "If a linear layer follows, try `{code}`."
REPEAT = "If its values should repeat along the other axes, try `{code}`."
WITHOUT = "Try `{code}`, without its `{step}`."
ONE_HOT = "Try `{code}`, or pass the classes' numbers."
WAS = "{x} was {before:index} before {change}."
WAS_MADE = "{x} got its shape when {change} turned {before:index} into {after:index}."
WAS_EARLIER = "Axis 0 of {x} got its size when {change} turned {before:index} into {after:index}."
IN_A_WORKER = "It happened in a worker process. With `num_workers=0` there is more to see."
POOL = "With one label for each sample, pool the positions first, as with `{code}`."
OTHER_AXIS = "They could be joined with `{code}`."
OR_OTHER_AXIS = "To append it instead, join them with `dim={axis}`."
ROW_FOR_EACH = "For a row for each sample, try `{code}`, and size the next layer to match."
ANY_OR_ALL = "Say which you mean with `.any()` or `.all()`, or test `is not None`."
OTHER_ORDER = "If its first two axes are the other way round, change `batch_first` or try `{code}`."
STATE_FOR_THE_BATCH = (
    "Size the state from each batch. If only the last batch is smaller, `drop_last=True` helps too."
)
LENGTHS_OF_OUTPUTS = "Give the lengths of the model's output, which strides and pooling shorten."
CUT_LENGTHS = "If the targets were cut to fit, cut their lengths too."
READ_AS = ", since it reads {x} as ({axes}, features)"
AXES_ARE = "It reads them as ({axes}, features), which `batch_first` decides."
CREATE_GRAPH = "If it comes from an earlier `autograd.grad`, pass `create_graph=True` there."
CAST_FIRST = (
    "Replace it with `{code}` first. If it is a count, such as a batch norm's "
    "`num_batches_tracked`, leave it out or copy it."
)

BEFORE_THE_KERNEL = "{message} nbtensor stopped before the kernel, so the device is still usable."

# Causes. Each is followed by its place.
MADE_SHAPE = "{x} got that shape"
MADE_SIZE = "{x} got that size of {size:,}"
MADE_DTYPE = "{x} became {dtype}"
MADE_ON_DEVICE = "{x} was made on {device}"
WROTE = "`{operator}` changed it in place"
CUT = "That happened"
FREED_PART = "The freed part of the graph was made"
LENGTHS_DIFFER = "Join batches with `torch.cat`, or pad sequences with `pad_sequence`."
SIDE_BY_SIDE = "To put their features side by side, try `{code}`."
OR_AS_A_STEP = " To add a step to a sequence, try `{code}`."
OF_A_LIBRARY = " `{name}` is inside {library} here, so make that change to the input that you pass."
