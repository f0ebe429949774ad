"""From a tensor and a view's arguments to what is shown."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from nbtensor.core import mosaic
from nbtensor.core.imaging import ImageAxes, per_channel
from nbtensor.core.names import AxisNames
from nbtensor.core.options import STYLE_OPTIONS
from nbtensor.live.offline import embedded
from nbtensor.live.registry import registry
from nbtensor.render.card import card_html
from nbtensor.scan.summaries.summarizer import Summarizer
from nbtensor.sources import describe
from nbtensor.sources.base import Source
from nbtensor.views.output import Bundle, live_bundle
from nbtensor.views.progress_bar import progress_bar
from nbtensor.views.tensor.card import Style, picture_card, text_card
from nbtensor.views.tensor.responder import TensorResponder, can_live

if TYPE_CHECKING:
    from nbtensor.views.tensor.widget import Showing


def prepare(x: Any, given: dict[str, Any]) -> tuple[Source, Style]:
    source = describe(x, lod=given.get("lod"), lengths=given.get("lengths"))
    if not (source.names.dims or given.keys() - {"name", "message", *STYLE_OPTIONS}):
        return source, Style.of(given)
    dims, shape = given.get("dims", source.names.dims or None), source.metadata.shape or ()
    names = AxisNames.parse(dims, given.get("labels"), shape)
    names = replace(names, labels={**source.names.labels, **names.labels})
    source = replace(source, metadata=replace(source.metadata, dims=names.dims))
    return source, replace(Style.of(given), names=names, imaging=_imaging(source, given))


def _imaging(source: Source, given: dict[str, Any]) -> ImageAxes | None:
    normalised = "mean" in given or "std" in given
    if not given.get("image"):
        if normalised:
            raise ValueError("mean and std go with image=True")
        return None
    dense = source.values and not (source.lod or source.metadata.layout.startswith("sparse"))
    imaging = ImageAxes.guess(source.values.shape) if dense and source.values else None
    if imaging is None:
        raise ValueError("an image is a dense tensor of 2 to 4 axes: HW, CHW or HWC, or a batch")
    if not normalised:
        return imaging
    mean, std = per_channel("mean", given.get("mean", 0)), per_channel("std", given.get("std", 1))
    if min(std) <= 0:
        raise ValueError(f"std must be positive, not {min(std)}")
    return replace(imaging, mean=mean, std=std)


def tensor_bundle(
    source: Source, style: Style, *, html: bool, transport: str, seconds: float | None
) -> Bundle:
    plan = mosaic.plan if source.axes.kept else mosaic.one_cell
    with progress_bar("reading", when=seconds is None):
        result = Summarizer(source, plan).run(seconds).result()
    if not html:
        return {"text/plain": text_card(source, result.summary, style)[0].words.text}
    card = picture_card(source, result, style, seconds and seconds / 4)
    text, render = card.words.text, partial(card_html, card)
    if transport == "none" or not can_live(card):
        return {"text/plain": text, "text/html": render()}
    if transport == "embedded":
        opening = TensorResponder(source, result, card, style, is_copy=True).saved_opening()
        return {"text/plain": text, "text/html": embedded(render, [("open", {}, opening)])}
    copy = registry.has_room_for_copy(source.copy_bytes)
    responder = TensorResponder(source.detached(copy=copy), result, card, style, is_copy=copy)
    return live_bundle(text, render, responder, transport, holds_copy=copy)


def showing(given: dict[str, Any], x: Any) -> Showing:
    source, style = prepare(x, given)
    with progress_bar("reading"):
        result = Summarizer(source).run().result()
    card = picture_card(source, result, style)
    live = TensorResponder(source, result, card, style, is_copy=False) if can_live(card) else None
    return card.words.text, card_html(card), live
