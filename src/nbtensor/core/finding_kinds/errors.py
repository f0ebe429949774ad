"""The explanations of errors.

Each needs operands that break a rule of the failing call, and a message that confirms it.
"""

from __future__ import annotations

from functools import partial

from nbtensor.core.finding_kinds.kind import Kind, Rule, Wording

# Values such as {x} and {call} come with their backticks.
_say = partial(Wording, "error")


class ShapeError(Kind):
    name = "shape"
    next_step = "shapes"
    rules = (Rule("error", "The operands' shapes don't fit the call, or each other"),)

    takes = _say("{call} takes {wanted}, but {x} has {found:,}", " on axis {axis}", ".")
    axes = _say(
        "{call} takes {wanted}, but {x} has {found:count axis/axes}.",
    )
    sizes = _say(
        "{call} needs a size for each of the axes ({axes}) of {x}, but `size` has {found}.",
    )
    channels_last = _say("{call} takes the channels on axis 1, but {x} seems to have them last.")
    too_long = _say(
        "{x} has {found:,} positions, but the table `{table}` has only {wanted:,}.",
        remedy="Truncate the sequences, as with the tokenizer's `truncation=True`, or split them.",
        next_step="",
    )
    optimizer_state = _say(
        "The optimizer's `{key}` has the shape {found:index}, but its weight has {wanted:index}.",
        remedy="That state is of another model, or of this one before a layer was changed. Make a "
        "new optimizer, and do not load the old state into it.",
    )
    optimizer_groups = _say(
        "The saved optimizer has {saved:index} weights in its groups, and this one {own:index}.",
        remedy="Freeze and group the weights as they were when it was saved, and then make the "
        "optimizer. For a changed model, leave its state out.",
    )
    product = _say(
        "{call} multiplies axis {axis_a} of {a} with axis {axis_b} of {b}, but they have the "
        "sizes {size_a:,} and {size_b:,}."
    )
    must_agree = _say(
        "{call} needs the same {what} in {a} and {b}, but they have {size_a:,} and {size_b:,}."
    )
    broadcast = _say(
        "{a} and {b} can't be broadcast together: counted from the end, axis {axis} has the sizes "
        "{size_a:,} and {size_b:,}."
    )
    broadcast_at = _say(
        "{a} and {b} can't be broadcast together: they have the sizes {size_a:,} and {size_b:,} "
        "on axis {axis}."
    )
    does_not_fit = _say(
        "{call} writes to {a}, of the shape {shape:index}, and {b} does not fit it."
    )
    expand = _say(
        "{call} can't turn {x} from {own:index} into {shape:index}: only an axis of size 1 grows."
    )
    joined = _say(
        "{call} joins along axis {along}, so all other axes must agree, but {a} has {size_a:,}",
        " on axis {axis}",
        " where {b} has {size_b:,}.",
    )
    joined_ranks = _say(
        "{call} needs the same number of axes, but {a} has {rank_a} and {b} has {rank_b}."
    )
    same_shape = _say("{call} needs {a} and {b} to have the same shape.")
    of_tensors = _say("{call} takes a list of numbers, but {x} is a tensor of {found:count value}.")
    ragged_lists = _say(
        "{call} needs rows of one length, but row 0 has {first:count item} and row {number:,} "
        "has {found:,}.",
        remedy="Pad or crop them to one length.",
    )
    ragged_batch = _say(
        "The samples of a batch differ in shape",
        " at {part}",
        ", so the DataLoader can't stack them.",
        remedy="Give them one shape, in the dataset or in a `collate_fn`.",
        next_step="",
    )
    ragged_samples = _say(
        "The samples of a batch differ in length",
        " at {part}",
        ": sample 0 has {first:count item} and sample {number:,} has {found:,}.",
        remedy="Pad them to one length, in the dataset or in a `collate_fn`.",
        next_step="",
    )
    count = _say(
        "{call} asks for {shape:index}, which holds {wanted:count value}, but {x} has {found:,}."
    )
    multiple = _say(
        "{call} asks for {shape:index}, but the {found:count value} of {x} are no multiple of "
        "{wanted:,}."
    )
    strides = _say(
        "The values of {x} are not in order in memory, as after a transpose, so `view` can't give "
        "it the shape {shape:index}."
    )
    no_such_axis = _say("{call} uses axis {axis}, but {x} has only {found:count axis/axes}.")
    axes_given = _say("{call} names {given:count axis/axes}, but {x} has {found}.")
    unpacked = _say("The line unpacks {given:count size}, but {x} has {found:count axis/axes}.")
    unpacked_rows = _say(
        "The line unpacks {given:count value}, but {x} is one array, with {found:,} on axis 0."
    )
    one_value = _say("{call} needs a single value, but {x} has {found:,}.")
    split = _say(
        "The parts given to {call} add up to {wanted:,}, but {x} has {found:,} on axis {axis}."
    )
    too_few = _say("{call} asks for {wanted:count value}, but {x} has {found:,} on axis {axis}.")
    window = _say(
        "{call} has a window of {window}, but {x} is only {size}",
        " ({padded} with padding)",
        ".",
        remedy="Use a larger input, or fewer layers that shrink it.",
    )
    single_sample = _say(
        "{call} needs more than one value for each channel in training, but {x} has a batch of 1.",
        remedy="Pass `drop_last=True` to the DataLoader, or call `eval()` if you are not training.",
    )
    last_axes = _say(
        "{call} normalises last axes of {wanted:index}, but {x} ends in {found:index}."
    )
    wanted_shape = _say("{call} needs {x} to be {wanted:index}", ", which is {meaning}", ".")
    target = _say(
        "{call} reads the classes on axis 1 of {x}, so it needs {target} to be {wanted:index}."
    )
    mask = _say(
        "The mask {mask} has {size_mask:,} on axis {axis_mask}, but {x} has {size:,} on "
        "axis {axis}."
    )
    too_many_indices = _say(
        "The subscript indexes {given:count axis/axes}, but {x} has {found:count axis/axes}."
    )
    index_axes = _say(
        "{call} needs {index_name} to have as many axes as {x}, but it has {found:count axis/axes}."
    )
    larger_index = _say("{index_name} has {found:,} on axis {axis}, more than the {size:,} of {x}.")
    other_checkpoint = _say(
        "`{key}` is {saved:index} in the checkpoint, but {own:index} in the model. By name and "
        "shape, the checkpoint fits {fitting:,} of the model's {total:,} tensors.",
        remedy="Check that the checkpoint is this model's, and build the model with the sizes that "
        "it was saved with.",
        next_step="",
    )
    checkpoint = _say(
        "`{key}` is {saved:index} in the checkpoint, but {own:index} in the model.",
        " That is so for {more:count more tensor}.",
        remedy="Build the model with the sizes that it was saved with, or take such keys out of "
        "the checkpoint and pass `strict=False`.",
        next_step="",
    )


class DtypeError(Kind):
    name = "dtype"
    rules = (Rule("error", "An operand has a dtype that the call does not take, or is no tensor"),)

    differ = _say("{call} needs one dtype, but {a} is {dtype_a} and {b} is {dtype_b}.")
    in_backward = _say(
        "{call} was given {first} and {second}, and its derivative needs one dtype.",
        remedy="Convert its second argument with `.to(torch.{first})`.",
    )
    values_and_indices = _say(
        "`{call}` along an axis gives a pair of tensors, which is used here as if it were one.",
        remedy="Write `.values` after it, or `.indices` for their places.",
    )
    fill_too_large = _say(
        "A number in this call is too large for float16, which ends at 65,504.",
        remedy="To fill a mask, use `torch.finfo(x.dtype).min`.",
    )
    half_under_a_scaler = _say(
        "A `GradScaler` needs float32 weights, but some that train are float16.",
        remedy="Leave out `.half()` or `dtype=torch.float16` for those: autocast does the casting. "
        "Frozen weights may stay in float16.",
    )
    role = _say("{call} needs {wanted} as {role}, but {x} is {dtype}.")
    swapped = _say(
        "{call} takes the scores first and the labels second, but gets {labels} before {scores}.",
        remedy="Swap them.",
    )
    no_tensor = _say("{call} needs a tensor, but {x} has the type `{kind}`.")
    unsupported = _say("{call} does not work on {dtype}, which is the dtype of {x}.")
    result = _say("{call} writes its result to {x}, whose dtype {dtype} can't hold it.")
    one_score = _say(
        "{call} needs a score for each class, but {x} has only one for each label of {target}.",
        remedy="Pass the scores of all classes, as (batch, classes). For one score and two "
        "classes, use `binary_cross_entropy_with_logits`.",
    )
    like_probabilities = _say(
        "{target} has the shape of {x}, so {call} takes it for probabilities, but it is {dtype}."
    )


class DeviceError(Kind):
    name = "device"
    rules = (
        Rule("error", "The operands are on different devices, or numpy is given a device's"),
        Rule("error", "A kernel on a GPU has failed an assertion"),
    )

    differ = _say("{a} is on {device_a}, but {b} is on {device_b}.")
    to_numpy = _say("{x} is on {device}, and numpy reads only the CPU's memory.")
    lengths = _say("{call} takes its lengths on the CPU, but {x} is on {device}.")
    assertion = _say(
        "A kernel on the GPU has failed an assertion. Kernels run later than their lines, so the "
        "mistake may lie on an earlier one. It is usually a label or a token id out of range, or "
        "a probability that is NaN or outside 0 to 1.",
        remedy="Restart Python first, since this process can't use the GPU again.",
        next_step="watch",
    )


class OutOfRange(Kind):
    name = "index"
    rules = (Rule("error", "An index, a token, a label or a length lies outside its range"),)

    value = _say(
        "{x} holds {value}",
        " at {index:index}",
        ", but {limit}, so the range is {low} to {high}.",
        " That is one of {count:,} such values.",
    )
    number = _say("The index {value} is out of range: {limit}.")
    negative = _say(
        "{x} holds {value}", " at {index:index}", ", but {call} takes no negative index."
    )
    empty = _say(
        "{x} holds {value} at {index:index}, but {call} takes no empty sequence.",
        remedy="Leave such samples out of the data, or give each one token.",
    )


class BadValue(Kind):
    name = "value"
    rules = (
        Rule("error", "A probability or a distribution's parameter lies outside its range"),
        Rule("error", "A matrix for Cholesky's factorisation is not positive definite"),
        Rule("error", "A checkpoint has most of a model's keys inside an item or behind a prefix"),
        Rule("error", "Its keys lack the model's prefix, or the missing ones have other names"),
    )

    _others = " That is one of {count:,} such values."
    outside = _say(
        "{call} takes {wanted} as {role}, but {x} holds {value:digits 3}",
        " at {index:index}",
        ".",
        _others,
    )
    not_finite = _say(
        "{call} refuses {x}, which holds {value}",
        " at {index:index}",
        ".",
        _others,
        remedy="The mistake lies where that value was made.",
        next_step="watch",
    )
    not_definite = _say(
        "{call} needs eigenvalues above 0, but those of {x}",
        " at {index:index}",
        " run from {low:digits 2} to {high:digits 2}.",
        remedy="That is more than rounding explains, so check how the matrix is built.",
        next_step="",
    )
    nested_weights = _say(
        "The model's weights lie inside the checkpoint's item {key}.",
        remedy="Pass `checkpoint[{key}]` to `load_state_dict`.",
        next_step="",
    )
    several_nested_weights = _say(
        "The checkpoint holds several sets of weights with this model's names: {key}.",
        remedy="Pass the item that is this model's to `load_state_dict`.",
        next_step="",
    )
    prefixed_weights = _say(
        "The model's weights have the prefix `{prefix}` in the checkpoint.",
        " Others with the same names have {others}.",
        remedy="Remove it with `key.removeprefix(...)`, and drop the keys that the model lacks.",
        next_step="",
    )
    prefixed_model = _say(
        "The model's weights have the prefix `{prefix}`, and the checkpoint's lack it.",
        remedy="Load the checkpoint into that part: `{code}`.",
        next_step="",
    )
    pruned_weights = _say(
        "The checkpoint is of a pruned model: it has `{key}_orig` and `{key}_mask` for `{key}`.",
        remedy="Call `prune.remove` before saving, or `prune.identity` on this model before "
        "loading. `strict=False` would hide the error, and leave those weights unloaded.",
        next_step="",
    )
    renamed_weights = _say(
        "The checkpoint has weights of the missing shapes under other names: {pairs}.",
        remedy="If those are the same layers, rename the keys. `strict=False` would hide the "
        "error, and leave them unloaded.",
        next_step="",
    )


class AutogradError(Kind):
    name = "autograd"
    rules = (Rule("error", "A gradient can't be computed, or a call would spoil one"),)

    sparse_and_dense = _say(
        "This optimizer takes only {kind} gradients, and was given a weight with the other kind.",
        remedy="Give the embeddings with `sparse=True` to SparseAdam and all other weights to a "
        "second optimizer, or set `sparse=False`.",
    )
    changed = _say(
        "{x} was changed in place",
        ", but the backward pass",
        " of `{reader}`",
        " needs its earlier values.",
        remedy="Make a new tensor there, as with `a = a + b` or `inplace=False`, or change a "
        "`clone()`.",
    )
    recurrent_in_eval = _say(
        "A recurrent layer ran in evaluation mode, and on a GPU it then keeps nothing for a "
        "backward pass.",
        remedy="Call `model.train()` before the forward pass, also after each evaluation. For "
        "gradients in evaluation mode, use `with torch.backends.cudnn.flags(enabled=False):`.",
    )
    updated = _say(
        "The parameter {x} was changed in place between the forward pass and this backward pass, "
        "as by an optimizer's `step()`.",
        remedy="Run the forward pass again after that step, or `detach()` what was computed before "
        "it. If this loss is meant to train that parameter too, call `backward()` before the step.",
    )
    carried_over = _say(
        "{x} carries the graph of one iteration into the next, and an earlier `backward()` has "
        "freed that graph.",
        remedy="Call `detach()` on it between iterations. For a tuple, such as an LSTM's state, "
        "detach each part.",
    )
    never_reset = _say(
        "{x} still holds its terms from before an earlier `backward()`, which has freed their "
        "graph.",
        remedy="If it is a sum of losses, set it to 0 after each `backward()`. If it is a running "
        "statistic, `detach()` it.",
    )
    made_once = _say(
        "{x} was computed once, before the loop, and the first `backward()` has freed its graph.",
        remedy="If it is meant to stay fixed, as a target or an old policy is, `detach()` it. "
        "Otherwise compute it inside the loop.",
    )
    shared = _say(
        "{loss} shares part of its graph with {other}, whose `backward()` has freed it.",
        " That part leads to {x}.",
        remedy="`detach()` that part for one of them, call `backward()` once on their sum, or "
        "pass `retain_graph=True` to the first.",
    )
    freed = _say(
        "{loss} depends on a graph that an earlier `backward()` has freed.",
        remedy="Run the forward pass again, and `detach()` what is kept from an earlier one.",
    )
    cut = _say(
        "{loss} has no gradient, since the graph was cut",
        " at {x}",
        " by {by}",
        ".",
        remedy="Compute the loss from the model's own output, with operators that have a "
        "derivative.",
    )
    gradients_off = _say(
        "{loss} has no gradient, since it was computed with gradients turned off.",
        remedy="Compute it outside `torch.no_grad()`, or inside `torch.enable_grad()`.",
    )
    frozen = _say(
        "{loss} has no gradient, and every parameter of {model} is frozen.",
        remedy="Call `requires_grad_()` on the layers that are to learn. If it is a PEFT adapter, "
        "load it with `is_trainable=True`.",
    )
    no_graph = _say(
        "{loss} has no gradient: no graph leads from it to a tensor that requires one.",
        remedy="{advice}",
    )
    not_scalar = _say(
        "{call} needs a single number, but {loss} has {found:count value}.",
    )
    unused = _say(
        "{loss} was not computed from {x}, so it has no gradient with respect to it.",
        remedy="Pass the very tensor that went into the computation, not a slice or a copy of it.",
    )
    input_without = _say(
        "{x} does not require a gradient, so none can be taken with respect to it.",
        remedy="Call `requires_grad_()` on it before the forward pass.",
    )
    leaf = _say(
        "{call} changes {x} in place, but autograd computes the gradient of that tensor.",
        remedy="Do it inside `with torch.no_grad():`. If gradients should pass through the change, "
        "make a new tensor instead, or change a `clone()`.",
    )
    not_a_leaf = _say(
        "{call} needs a leaf tensor, but {x} is the result of `{operator}`.",
        remedy="Use `detach().requires_grad_()` on it, after any `.to()` or arithmetic.",
    )
    shared_view = _say(
        "{call} changes {x} in place, which autograd forbids for this kind of view.",
        remedy="Make a new tensor there, or change a `clone()`.",
    )
    inference = _say(
        "{x} was made in `inference_mode`, so {call} can't use it in this way outside that mode.",
        remedy="Use a `clone()` of it, or make it under `torch.no_grad()`.",
    )
    to_numpy = _say("{x} is part of a graph, which numpy can't follow.")
