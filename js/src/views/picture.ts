import { stepper } from "./controls.ts";
import { button, h, shadow } from "./dom.ts";
import { type Home, Pane } from "./pane.ts";
import { linkPanels, type PanelGrid } from "./panels.ts";
import type { Box, Namer, Probe } from "./readout.ts";
import type { Session } from "./session.ts";

export interface PictureInfo {
  /** The axes that are read: all but those of length 1. */
  shape: number[];
  /** Their numbers among the tensor's own `rank` axes. */
  axes: number[];
  rank: number;
  home: Home;
  panels: PanelGrid;
  /** Whether the view follows the tensor itself, not a copy. */
  current: boolean;
}

const WIDTH = 576;
const SLICE_WIDTH = 320;
const SCALE_WIDTH = 80;

function namer({ shape, axes, rank }: PictureInfo): Namer {
  return ({ start, stop }) => {
    const parts = Array.from({ length: rank }, () => "0");
    axes.forEach((axis, at) => {
      const [from = 0, to = 0] = [start[at], stop[at]];
      parts[axis] = to - from === 1 ? `${from}` : to - from === shape[at] ? ":" : `${from}:${to}`;
    });
    return `[${parts.join(", ")}]`;
  };
}

/** Brings a card's figure to life. */
export function showPicture(session: Session, info: PictureInfo): Pane {
  const { card } = session;
  const figure = card.querySelector(":scope > .nbt-figure") as HTMLElement;
  const sliced = info.shape.length > 2;
  const name = namer(info);
  const width = () => {
    const available = figure.clientWidth ? figure.clientWidth - SCALE_WIDTH : Infinity;
    return Math.max(120, Math.min(sliced ? SLICE_WIDTH : WIDTH, available));
  };
  const pane = new Pane(session, info.shape, info.home, width(), name);
  const resizes = new ResizeObserver(() => pane.setWidth(width()));
  resizes.observe(figure);
  session.signal.addEventListener("abort", () => resizes.disconnect());

  const place = h("code", { class: "place" });
  const freshness = h("span", { class: "muted" });
  const zoom = h(
    "span",
    { class: "zoom" },
    button("−", "zoom out", () => pane.zoomBy(1 / 3)),
    button("+", "zoom in", () => pane.zoomBy(3)),
    button("fit", "show the whole slice", () => pane.reset()),
  );
  const [drawing, caption] = figure.children as unknown as [HTMLElement, HTMLElement];
  [drawing.slot, caption.slot] = ["drawing", "caption"];
  const cardCaption = h("slot", { name: "caption" });
  const footer = h("div", { class: "row small" }, pane.caption, place, freshness);
  // In the heading, where nothing moves between one click and the next.
  card.firstElementChild?.append(shadow(h("span"), zoom));

  let showSlice = (_: number[]) => {};
  if (sliced) {
    const controls = sliceControls(session, info, pane, drawing);
    showSlice = controls.show;
    const slice = h("div", { class: "slice" }, controls.element, pane.element);
    const both = h("div", { class: "beside" }, h("slot", { name: "drawing" }), slice);
    footer.prepend(h("span", { class: "muted" }, "slice"));
    shadow(figure, both, cardCaption, footer);
  } else {
    footer.prepend(cardCaption);
    shadow(figure, pane.element, footer);
  }

  pane.onChange = () => {
    showSlice(pane.leading);
    // At home, a heatmap or a line is the card's own picture, so the card's caption is the one.
    const asCard = !sliced && pane.atHome;
    cardCaption.hidden = !sliced && !asCard;
    pane.caption.hidden = place.hidden = asCard;
    place.textContent = name(pane.visible);
    freshness.hidden = !info.current;
    freshness.className = pane.drifted ? "warning" : "muted";
    freshness.textContent = pane.drifted
      ? "current values, changed since this card"
      : asCard
        ? "zoom shows current values"
        : "current values";
  };
  pane.onChange();
  return pane;
}

/** A stepper for each leading axis, and the small multiples as a map. */
function sliceControls(session: Session, info: PictureInfo, pane: Pane, drawing: HTMLElement) {
  const steppers = info.shape.slice(0, -2).map((size, at) =>
    stepper(`axis ${info.axes[at]}`, size, (value) => {
      pane.setLeading(pane.leading.with(at, value));
      show(pane.leading);
    }),
  );
  const pick = async (box: Box) => {
    pane.setLeading(box.start.slice(0, -2));
    if (info.panels.pool.every((step) => step === 1)) return;
    // Of the slices that share a panel, open the one that gave it its strongest colour.
    const chosen = pane.leading;
    const index = (await session.ask<Probe>("probe", box))?.index;
    if (index && pane.leading === chosen) pane.setLeading(index.slice(0, -2));
  };
  const picture = drawing.querySelector(".nbt-picture") as HTMLElement;
  const markPanel = linkPanels(picture, info.shape, info.panels, pick);
  const show = (leading: number[]) => {
    markPanel(leading);
    for (const [at, control] of steppers.entries()) control.show(leading[at] ?? 0);
  };
  return { element: h("div", { class: "row" }, ...steppers.map((each) => each.element)), show };
}
