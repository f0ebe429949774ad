"""The findings of a memory report."""

from __future__ import annotations

from nbtensor.core.finding_kinds.kind import Kind, Rule, Wording

_FAILED = (
    "A request",
    " for {asked:bytes}",
    " failed",
    " while {live:bytes} was in use",
    ", {cached:bytes} was cached",
    " (its largest usable block had {largest:bytes})",
    " and {free:bytes} was free",
    ". ",
)


def _out_of_memory(*reason: str, remedy: str = "", next_step: str | None = None) -> Wording:
    title = "Out of memory at {place}"
    return Wording("error", *_FAILED, *reason, remedy=remedy, title=title, next_step=next_step)


def _exhausted(remedy: str, next_step: str | None = None) -> Wording:
    return _out_of_memory(
        "This is not fragmentation: tensors fill {filled:share} of the {available:bytes} that the "
        "process can have",
        ", and this request takes a new segment of {segment:bytes}",
        ".",
        " The largest share, {share:share}, is from {origin}.",
        " The largest share, {older_share:share}, was allocated before the trace.",
        " The largest holders now are {holders}.",
        remedy=remedy,
        next_step=next_step,
    )


class Oversized(Kind):
    name = "oversized"
    next_step = "predict"
    rules = (Rule("error", "The request alone is more than the process can have"),)

    found = _out_of_memory(
        "This is not fragmentation: the request alone is more than the {available:bytes} that the "
        "process can have.",
        remedy="Check the shapes on that line for a stray broadcast, or work in chunks.",
    )
    for_a_buffer = _out_of_memory(
        "This is not fragmentation: the request is more than the device allows for one tensor.",
        remedy="Check the shapes on that line for a stray broadcast, or work in chunks.",
    )


class Limited(Kind):
    name = "limited"
    rules = (Rule("error", "The device had room for the segment, so a limit refused it"),)

    found = _out_of_memory(
        "This is not fragmentation: the device had room.",
        remedy="Look for a limit, such as `set_per_process_memory_fraction`.",
    )


_IN_PIECES = (
    "The cause is fragmentation: there was enough memory in all, but not in one piece.",
    " {private:bytes} of the cache is in private pools.",
)


class Fragmented(Kind):
    name = "fragmented"
    CACHE = 0.1
    rules = (
        Rule(
            "error",
            "Cached and free memory together would have done, and the cache is {CACHE:.0%} of the "
            "device or more. With expandable segments, only private pools count",
        ),
    )

    found = _out_of_memory(
        *_IN_PIECES,
        remedy="Try PYTORCH_ALLOC_CONF=expandable_segments:True (PYTORCH_CUDA_ALLOC_CONF in older "
        "torch), or pad to fewer distinct shapes.",
    )
    in_private_pools = _out_of_memory(
        *_IN_PIECES, remedy="Try fewer CUDA graphs, or one pool for all."
    )


_SEE_WHO = "Run nvidia-smi to list those processes. One is often another notebook's kernel."


class Crowded(Kind):
    name = "crowded"
    OTHERS = 0.2
    # No GPU is this small, so someone else has the rest.
    SMALLEST_GPU = 768 * 2**20
    rules = (
        Rule("error", "Others hold {OTHERS:.0%} of the device or more, which would have done"),
        Rule(
            "error",
            "The device's size is unknown, and the process could have under {SMALLEST_GPU:bytes}",
        ),
    )

    by_others = _out_of_memory(
        "Other processes and the driver hold {others:bytes} of the device's {capacity:bytes}.",
        remedy=_SEE_WHO,
    )
    of_unknown_size = _out_of_memory(
        "This process could have only {available:bytes} in all, so others hold the device.",
        remedy=_SEE_WHO,
    )


class Exhausted(Kind):
    name = "exhausted"
    next_step = "predict"
    NEARLY_ALL = 0.85
    MOST = 0.5
    LEAKED = 0.2
    rules = (
        Rule("error", "None of the other causes: the process's own tensors fill what it can have"),
        Rule("", "A smaller batch is not advised if {NEARLY_ALL:.0%} is the model and its state"),
        Rule("", "Nor if it failed while a model was built or moved, or in an optimizer's update"),
        Rule("", "Nor if over {LEAKED:.0%} has leaked from earlier steps"),
        Rule("", "Nor if over {MOST:.0%} is left from earlier cells, or is data outside the model"),
    )

    by_earlier_cells = _exhausted(
        "{stale:bytes} of it is left from earlier cells, such as by an error's traceback: press "
        "release all in %memory, and run this again.",
        next_step="",
    )
    by_the_model = _exhausted(
        "Nearly all is weights, gradients and optimizer state, which a smaller batch can't shrink. "
        "Try bfloat16, an optimizer with less state, frozen layers, or sharding."
    )
    by_the_weights = _exhausted(
        "It failed while the model was built or moved, so the weights themselves do not fit. Load "
        "them in bfloat16 or quantised, free other models, or spread them over devices."
    )
    by_the_update = _exhausted(
        "It failed in the optimizer's update, where memory goes to weights, gradients and "
        "optimizer state, which a smaller batch can't shrink. Try `fused=True` or `foreach=False`, "
        "an optimizer with less state, frozen layers, or sharding."
    )
    by_a_leak = _exhausted(
        "{leaked:bytes} of it has piled up from step to step, so fix the leak at {leak} first.",
        next_step="",
    )
    by_data = _exhausted(
        "Most is neither the model nor its activations: delete it, or move it to the CPU.",
        next_step="",
    )
    by_activations = _exhausted(
        "Try a smaller batch, activation checkpointing, bfloat16, or no_grad."
    )


class UnexplainedOom(Kind):
    name = "oom"
    next_step = "predict"
    rules = (Rule("error", "An allocation failed, and the device's free memory is unknown"),)

    found = _out_of_memory(
        "The device's free memory is unknown, so the cause cannot be determined."
    )
    without_figures = _out_of_memory(
        "The error gives no figures, so the cause cannot be determined.",
        remedy="Check whether another process fills the device, and then try a smaller batch.",
    )


def _would_not_fit(remedy: str) -> Wording:
    return Wording(
        "error",
        "The run's tensors peak at {peak:bytes}, at {place}, and over further steps the allocator "
        "would reserve {reserved:bytes}. There is room for {room:bytes}.",
        remedy=remedy,
        title="As it is, the run would not fit in {capacity:bytes}",
    )


class WouldNotFit(Kind):
    name = "would_not_fit"
    # On an H100 it took 527 MiB at first, and up to 787 MiB with a training run's kernels.
    CONTEXT = 800 * 2**20
    CONTEXT_SHARE = 0.125
    WORKSPACE = 2**28
    WORKSPACE_SHARE = 0.03
    rules = (
        Rule("error", "In a prediction, the replayed allocator runs out of the room for tensors"),
        Rule("warning", "It fits only by emptying its cache and trying again"),
        Rule("", "Set aside for the context: {CONTEXT_SHARE:.1%}, up to {CONTEXT:bytes}"),
        Rule("", "Set aside for workspace: {WORKSPACE_SHARE:.0%}, up to {WORKSPACE:bytes}"),
    )

    perhaps = Wording(
        "warning",
        "The run's tensors peak at {peak:bytes}, and there is room for {room:bytes}. But the "
        "allocator would have to empty its cache and try again, so fragmentation will decide.",
        " A batch of {largest:,} is safe.",
        remedy="Try PYTORCH_ALLOC_CONF=expandable_segments:True, or a slightly smaller batch.",
        title="It may not fit in {capacity:bytes}",
    )
    at_this_batch = _would_not_fit(
        "Use a batch of at most {largest:,}. If you then accumulate gradients, predict again, "
        "since they stay in memory during the next forward pass."
    )
    by_the_model = _would_not_fit(
        "Weights, gradients and optimizer state alone take {model:bytes}, which a smaller batch "
        "can't shrink. Try LoRA or frozen layers, bfloat16, an optimizer with less state, or "
        "sharding."
    )
    by_activations = _would_not_fit(
        "Try a smaller batch, shorter inputs, activation checkpointing or bfloat16."
    )


class Imbalanced(Kind):
    name = "imbalanced"
    TIMES = 2
    rules = (
        Rule("info", "The device that ran out holds {TIMES} times as much as another, or more"),
    )

    found = Wording(
        "info",
        "{device} holds {held:bytes}, while {others}.",
        remedy="Look for work that only this device does, such as gathering outputs, evaluating, "
        "or loading every rank's checkpoint. If the model is split, give this device fewer layers.",
        title="The devices are unevenly filled",
    )


_WHEN_FREED = " It was freed later, {freed}."


def _leak(remedy: str, heading: str = "Leak") -> Wording:
    return Wording(
        "warning",
        "Memory from {place}",
        " and {others:count other line}",
        " grows by {growth:bytes} with each {unit}",
        ", and `{holder}` holds it",
        ". It reached {total:bytes} after {times:,} of them",
        ".",
        _WHEN_FREED,
        remedy=remedy,
        title=heading + " {where}: {growth:bytes} for each {unit}",
    )


class MemoryLeak(Kind):
    name = "leak"
    FEWEST_STEPS = 4
    FEWEST_RISES = 3
    FEWEST_BYTES = 2**10
    OVERDUE = 2
    LONGER_EPOCH = 2
    MOST_OF_THE_RUN = 0.5
    HARMLESS = 0.05
    rules = (
        Rule(
            "warning",
            "The number of one line's live tensors, or their bytes, reaches a new high "
            "{FEWEST_RISES} times or more, by {FEWEST_BYTES:bytes} or more each time",
        ),
        Rule("warning", "The autograd nodes that one line's results keep alive rise in that way"),
        Rule(
            "warning",
            "Graphs that no backward pass uses pile up over {FEWEST_RISES} calls or more, with "
            "{FEWEST_BYTES:bytes} or more each, even if they are dropped in each epoch",
        ),
        Rule("warning", "One line has left {FEWEST_RISES} tensors or more in reference cycles"),
        Rule(
            "none",
            "It has levelled off: the last high is {OVERDUE} times as long ago as the longest wait "
            "between two highs, as in a full queue or a cache",
        ),
        Rule("none", "It was emptied before, and is at most {LONGER_EPOCH} times as long now"),
        Rule("none", "It was freed for good, after less than {MOST_OF_THE_RUN:.0%} of the steps"),
        Rule("none", "It was freed for good, and never reached {HARMLESS:.0%} of the peak"),
        Rule(
            "none", "It is a parameter's dense gradient, or the first optimizer state of a module"
        ),
        Rule("none", "It is the history of L-BFGS, which ends at `history_size`"),
        Rule("no all-clear", "A tensor grows with the inputs, or inside a model that only infers"),
        Rule(
            "no all-clear", "No one line leaks, but the total rises by {FEWEST_BYTES:bytes} a step"
        ),
        Rule("no all-clear", "A variable has gained {FEWEST_RISES} arrays that are not followed"),
        Rule("no all-clear", "Fewer than {FEWEST_STEPS} steps were recorded"),
    )

    by_a_graph = _leak(
        "An autograd graph keeps it. Keep `.item()` or `.detach()` of the result, and detach any "
        "state that goes on to the next step. Run evaluation under `torch.no_grad()`."
    )
    by_a_graph_in_inference = _leak(
        "An autograd graph keeps it, though no backward pass ran. Run this under "
        "`torch.no_grad()`, or `.detach()` the results and any state that goes on to the next call."
    )
    by_hooks = _leak(
        "{hooks:count more hook} got registered on one module as the steps went on, and each still "
        "runs. Call `.remove()` on the handle that registering returns, or register only once."
    )
    by_a_sparse_gradient = _leak(
        "A sparse gradient gains rows with each backward pass: call `zero_grad()` in each step."
    )
    by_slices = _leak("Each is a slice that keeps its whole tensor alive: keep a `.clone()` of it.")
    by_enlarging = _leak(
        "One tensor gets larger each time, as with `torch.cat`. Keep only its latest part, or "
        "move it off the device."
    )
    by_a_variable = _leak(
        "If you collect these on purpose and they will fit, that is no fault. Otherwise keep less "
        "of each, move them off a GPU, or clear that variable.",
        heading="Possible leak",
    )
    by_something = _leak(
        "Look for what keeps these tensors: a list, or a loss with its graph. If you collect them "
        "on purpose and they will fit, that is no fault.",
        heading="Possible leak",
    )
    until_freed = _leak(
        "That is no fault if you collect these on purpose and they will fit. Otherwise keep less "
        "of each, or move them off a GPU.",
        heading="Tensors pile up",
    )
    by_cycles = Wording(
        "warning",
        "Memory from {place} is left behind in reference cycles, {growth:bytes} each time. No "
        "variable leads to it, and it reached {total:bytes} after {times:,} times.",
        remedy="Break the cycle, such as an object that stores its own bound method, or a result "
        "whose graph refers to its owner. `gc.collect()` frees only cycles that pass through no "
        "autograd graph.",
        title="Leak at {place}: {growth:bytes} each time",
    )
    of_nodes = Wording(
        "warning",
        "The results of {place} keep their autograd graphs, which grow by at least "
        "{growth:count node} with each {unit}",
        ", and `{holder}` holds them",
        ". They reached {nodes:,} nodes or more, which take main memory even after the "
        "backward pass.",
        _WHEN_FREED,
        remedy="Keep `.item()` or `.detach()` of the result.",
        title="Leak {where}: at least {growth:count graph node} for each {unit}",
    )


class CarriedOver(Kind):
    name = "carried_over"
    SHARE = 0.05
    rules = (Rule("info", "Outputs of earlier calls of the model are {SHARE:.0%} of the peak"),)

    found = Wording(
        "info",
        "Outputs of {calls:count earlier call} of the model are still alive at {when}, and take "
        "{size:bytes}. Most is from {place}",
        ", and `{holder}` holds it",
        ".",
        remedy="If they are no longer needed, `del` them before the next call, or move the step "
        "into a function.",
        title="{size:bytes} at {when} is left from an earlier call",
    )


class PiledUp(Kind):
    name = "piled_up"
    FEWEST_CALLS = 3
    LEAST_SHARE = 0.01
    rules = (
        Rule("info", "Those are of {FEWEST_CALLS} calls or more, and wait for one backward pass"),
        Rule("", "A call counts if it has left {LEAST_SHARE:.0%} of what the largest has"),
    )

    found = Wording(
        "info",
        "Activations of {calls:,} earlier calls of the model wait for one backward pass, and take "
        "{size:bytes} at {when}. Most is from {place}.",
        remedy="Unless that pass needs them all, call `backward()` after each call, or unroll "
        "fewer steps.",
        title="{size:bytes} at {when} piled up over {calls:,} calls",
    )
