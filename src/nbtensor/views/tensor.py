"""The view of one tensor. What needs numpy is imported when it is first used."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from nbtensor.core.card import card_html
from nbtensor.core.imaging import Imaging, per_channel
from nbtensor.core.names import Names
from nbtensor.core.options import STYLE_OPTIONS, check, suggest
from nbtensor.sources import describe
from nbtensor.views.output import Bundle, Output, live_bundle
from nbtensor.views.progress_bar import progress_bar

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from nbtensor.live.widgets import Channel
    from nbtensor.sources.base import Source
    from nbtensor.views.tensor_card import Style
    from nbtensor.views.tensor_widget import Showing

_ARGUMENTS = (
    "name",
    "message",
    "dims",
    "labels",
    "lod",
    "lengths",
    "image",
    "mean",
    "std",
    "embed",
)


class View(Output):
    """A tensor, ready to display. It holds the tensor, and reads it each time it is shown."""

    def __init__(self, x: Any, **arguments: Any) -> None:
        for unknown in arguments.keys() - {*STYLE_OPTIONS, *_ARGUMENTS}:
            hint = suggest(unknown, [*STYLE_OPTIONS, *_ARGUMENTS])
            raise TypeError(f"a view takes no argument {unknown!r}. {hint}")
        self._x, self._title = x, str(arguments.get("name") or "Tensor")
        self._given = {key: value for key, value in arguments.items() if value is not None}
        for option in self._given.keys() & STYLE_OPTIONS:
            check(option, self._given[option])
        # Bad arguments are refused here, and not when the view is displayed.
        self._check()

    def _check(self) -> None:
        _prepare(self._x, self._given)

    def widget(self) -> Channel:
        """The live view as an anywidget, with ``selection``, ``clicked`` and ``update(x)``.

        It keeps the tensor's memory until it is updated or closed.
        """
        from nbtensor.views.tensor_widget import TensorWidget

        return TensorWidget(self._x, partial(_showing, self._given))

    def plot(self, ax: Axes | None = None) -> Figure:
        """The picture as a matplotlib figure, drawn in ``ax`` if one is given."""
        from nbtensor.views.tensor_plot import plot_source

        figure: Figure = plot_source(*_prepare(self._x, self._given), ax)
        return figure

    def _bundle(
        self, *, html: bool, transport: str = "none", seconds: float | None = None
    ) -> Bundle:
        from nbtensor.live.offline import embedded
        from nbtensor.live.registry import registry
        from nbtensor.scan.survey import Survey
        from nbtensor.views.tensor_card import card_text, picture_card, text_card
        from nbtensor.views.tensor_live import TensorResponder, can_live

        source, style = _prepare(self._x, self._given)
        with progress_bar("reading", when=seconds is None):
            reading = Survey(source).run(seconds).reading()
        if not html:
            return {"text/plain": card_text(text_card(source, reading.summary, style)[0])}
        card = picture_card(source, reading, style, seconds and seconds / 4)
        text, render = card_text(card), partial(card_html, card)
        transport = "embedded" if self._given.get("embed") else transport
        if transport == "none" or not can_live(card):
            return {"text/plain": text, "text/html": render()}
        if transport == "embedded":
            opening = TensorResponder(source, reading, card, style, is_copy=True).saved_opening()
            return {"text/plain": text, "text/html": embedded(render, [("open", {}, opening)])}
        copy = registry.has_room_for_copy(source.copy_bytes)
        responder = TensorResponder(source.retain(copy=copy), reading, card, style, is_copy=copy)
        return live_bundle(text, render, responder, transport, holds_copy=copy)


def _prepare(x: Any, given: dict[str, Any]) -> tuple[Source, Style]:
    from nbtensor.views.tensor_card import Style

    source = describe(x, lod=given.get("lod"), lengths=given.get("lengths"))
    dims, shape = given.get("dims", source.names.dims or None), source.metadata.shape or ()
    names = Names.parse(dims, given.get("labels"), shape)
    names = replace(names, labels={**source.names.labels, **names.labels})
    source = replace(source, metadata=replace(source.metadata, dims=names.dims))
    return source, replace(Style.of(given), names=names, imaging=_imaging(source, given))


def _imaging(source: Source, given: dict[str, Any]) -> Imaging | None:
    normalised = "mean" in given or "std" in given
    if not given.get("image"):
        if normalised:
            raise ValueError("mean and std go with image=True")
        return None
    dense = source.values and not (source.lod or source.metadata.layout.startswith("sparse"))
    imaging = Imaging.guess(source.values.shape) if dense and source.values else None
    if imaging is None:
        raise ValueError("an image is a dense tensor of 2 to 4 axes: HW, CHW or HWC, or a batch")
    if not normalised:
        return imaging
    mean, std = per_channel("mean", given.get("mean", 0)), per_channel("std", given.get("std", 1))
    if min(std) <= 0:
        raise ValueError(f"std must be positive, not {min(std)}")
    return replace(imaging, mean=mean, std=std)


def _showing(given: dict[str, Any], x: Any) -> Showing:
    from nbtensor.scan.survey import Survey
    from nbtensor.views.tensor_card import card_text, picture_card
    from nbtensor.views.tensor_live import TensorResponder, can_live

    source, style = _prepare(x, given)
    reading = Survey(source).run().reading()
    card = picture_card(source, reading, style)
    if not can_live(card):
        return card_text(card), card_html(card), None
    responder = TensorResponder(source, reading, card, style, is_copy=False)
    return card_text(card), card_html(card), responder
