"""From what `compare` is given (arrays, collections, files or watches) to its result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nbtensor.comparison.collections import CollectionResult, compare_sides
from nbtensor.comparison.overlap import Overlaps
from nbtensor.comparison.pairing import Pairing
from nbtensor.comparison.pairs import PairResult, compare_arrays
from nbtensor.comparison.sides import ExtraItem, Side, source_of
from nbtensor.containers.all_items import all_leaves
from nbtensor.containers.kinds import kind_of
from nbtensor.containers.leaves import is_collection, is_numbers
from nbtensor.containers.saved import SavedTensors
from nbtensor.core.finding_kinds.comparisons import BesideTheWeights
from nbtensor.core.finding_kinds.kind import layer_words
from nbtensor.core.numbers import clip_start, name_list
from nbtensor.core.report import Gap
from nbtensor.core.summary import Finding
from nbtensor.core.tolerance import Tolerance
from nbtensor.sources import is_a, is_array
from nbtensor.torch_internals.module_tables import STATE_DICT_VERSIONS


def result_of(
    actual: Any, expected: Any, tolerance: Tolerance, pairing: Pairing
) -> PairResult | CollectionResult:
    """Compare two arrays or two collections. A file or a watch comes as `SavedTensors`."""
    given = (actual, expected)
    result: PairResult | CollectionResult
    if all(map(_is_one_array, given)):
        result = _compare_single_arrays(actual, expected, tolerance)
    elif all(_is_file(x) or not _is_one_array(x) for x in given):
        a = _side(actual, expected)
        b = _side(expected, actual)
        are_weights = any(map(_is_weights, given)) and a.calls is None and b.calls is None
        result = compare_sides(a, b, tolerance, pairing, are_weights=are_weights)
        if all(is_a(x, "torch.nn", "Module") for x in given):
            notes = (*_beside_the_weights(actual, expected, result), *_lost_ties(actual, expected))
            result = replace(result, findings=(*result.findings, *notes))
    else:
        kinds = " and ".join(map(_kind_name, given))
        raise TypeError(f"compare takes two arrays or two collections, not {kinds}")
    gaps = tuple(_left_out_of_files(actual, expected))
    return replace(result, gaps=(*result.gaps, *gaps)) if gaps else result


def _beside_the_weights(actual: Any, expected: Any, result: CollectionResult) -> Iterator[Finding]:
    failed = {path for path, pair in result.pairs.items() if not pair.ok}
    if any(result.lacking) or not failed <= dict(actual.named_buffers()).keys():
        return
    if failed and result.pairs.keys() & dict(actual.named_parameters()).keys():
        yield BesideTheWeights.buffers()
    if any(map(_is_traced, (actual, expected))):
        yield BesideTheWeights.traced()
        return
    others = dict(expected.named_modules())
    for path, module in actual.named_modules():
        if module.training != others.get(path, module).training:
            side = "actual" if module.training else "expected"
            yield BesideTheWeights.modes(side=side, what=layer_words(path, ""))
            return


def _is_traced(model: Any) -> bool:
    """Its `training` says nothing of what it does."""
    return is_a(model, "torch.jit", "ScriptModule") or is_a(model, "torch.fx", "GraphModule")


def _lost_ties(actual: Any, expected: Any) -> Iterator[Finding]:
    weights = [dict(x.named_parameters(remove_duplicate=False)) for x in (actual, expected)]
    for side, (own, other) in (("actual", weights), ("expected", weights[::-1])):
        first_paths: dict[int, str] = {}
        for path in (each for each in own if each in other):
            first = first_paths.setdefault(id(own[path]), path)
            if other[first] is not other[path]:
                yield BesideTheWeights.tie(
                    side=side, first=clip_start(first, 80), second=clip_start(path, 80)
                )
                return


def _is_file(x: Any) -> bool:
    return type(x) is SavedTensors and x.format is not None


def _kind_name(x: Any) -> str:
    if type(x) is SavedTensors:
        return "a file" if _is_file(x) else "a watch"
    return type(x).__name__


def _left_out_of_files(actual: Any, expected: Any) -> Iterator[Gap]:
    """What files hold besides numbers, or besides the weights that a model is compared with."""
    files = [x for x in (actual, expected) if _is_file(x)]
    if unopened := [name for file in files for name in file.unopened_files]:
        sentence = f"Only the folder's weights were compared, and not {name_list(unopened)}."
        yield Gap(sentence, withholds_all_clear=False)
    if skipped := list(dict.fromkeys(name for file in files for name in file.skipped_files)):
        sentence = f"Files without tensors were not compared: {name_list(skipped)}."
        yield Gap(sentence, withholds_all_clear=False)
    for sentence in dict.fromkeys(sentence for file in files for sentence in file.undecoded):
        yield Gap(sentence, withholds_all_clear=False)
    if len(files) < 2:
        return
    texts = actual.texts.items()
    if differing := [name for name, text in texts if expected.texts.get(name, text) != text]:
        sentence = f"Text in files does not count, but it differs in {name_list(differing)}."
        yield Gap(sentence, withholds_all_clear=False)


def _compare_single_arrays(actual: Any, expected: Any, tolerance: Tolerance) -> PairResult:
    """A file's only tensor is paired whatever its name. Its other numbers give findings."""
    a = source_of(_only_array(actual))
    b = source_of(_only_array(expected))
    result = compare_arrays(a, b, tolerance, Overlaps())
    own = Side({}, extras=_extras(actual, expected))
    other = Side({}, extras=_extras(expected, actual))
    if not (own.extras or other.extras):
        return result
    rest = compare_sides(own, other, tolerance, Pairing(), are_weights=False)
    return replace(
        result,
        findings=(*result.findings, *rest.findings_by_item()),
        gaps=(*result.gaps, *rest.report.gaps),
        identical=result.identical and rest.identical,
    )


def _only_array(x: Any) -> Any:
    return next(iter(x.weights.values())) if type(x) is SavedTensors else x


def _is_one_array(x: Any) -> bool:
    if type(x) is SavedTensors:
        is_single = len(x.weights) == 1 and not x.unread and x.calls is None
        return is_single and is_array(type(_only_array(x)))
    return not (is_collection(x) or _is_object(x))


def _is_object(x: Any) -> bool:
    """Whether it is an object of the user's own class that holds numbers, or a list of such."""
    if is_array(type(x)) or is_numbers(x) or hasattr(type(x), "__array__"):
        return False
    if type(x) in (list, tuple):
        return any(map(_is_object, x[:1]))
    return any(leaf.is_numeric and leaf.path.parent for leaf in all_leaves([x]))


def _is_weights(x: Any) -> bool:
    """Whether it is a file, a module, or a module's own state dict."""
    kind = kind_of(x)
    is_state_dict = isinstance(x, dict) and STATE_DICT_VERSIONS in getattr(x, "__dict__", ())
    return _is_file(x) or is_state_dict or bool(kind and kind.role == "layer")


def _side(x: Any, other: Any) -> Side:
    """``x`` as one side of a comparison with ``other``."""
    if type(x) is SavedTensors:
        if x.calls is None:
            side = Side.of_collection(x.weights)
        else:
            kept = {name: source_of(each) for name, each in x.weights.items()}
            side = Side.of_watch(kept, x.calls)
        return replace(side, extras=_extras(x, other))
    if _is_file(other):
        # A file's text is not compared, so the file can't be said to lack that of ``x``.
        return Side.of_collection(x, lambda path, leaf: leaf.is_array or path in other.weights)
    return Side.of_collection(x)


def _extras(x: Any, other: Any) -> dict[str, ExtraItem]:
    """A file's numbers that are not weights. Only a file of the same format must have them too."""
    if not _is_file(x):
        return {}
    is_optional = not _is_file(other) or other.format != x.format
    extras = {name: ExtraItem(each, is_optional=False) for name, each in x.unread.items()}
    for name, (value, keys) in x.other_numbers.items():
        extras[name] = ExtraItem.at(keys, value, is_optional=is_optional)
    return extras
