import { button, choice, h, prepareCanvas } from "../dom.ts";
import { latest } from "../latest.ts";
import { markOf } from "./colour.ts";
import { type Average, shapeOf, UNREAD } from "./engine.ts";
import { absolute } from "./layout.ts";
import type { Model } from "./model.ts";
import { inUnits } from "./numbers.ts";

const [WIDTH, HEIGHT, RANKED] = [260, 44, 5];
// A longer axis is profiled in blocks, and each of the top ones is then searched for its index.
const MOST_POINTS = 2 ** 16;

/** For each shown axis: the rest of the selection reduced onto it, and its top indices. */
export function profilesPanel(model: Model): HTMLElement {
  const body = h("div", { class: "panel" });
  let average: Average = null;
  const kinds = { max: "max |x|", ...(!model.setup.spread.sparse && { rms: "rms", mean: "mean" }) };
  const kind = choice("profile of", kinds, "max", (value: "max" | "mean" | "rms") => {
    average = value === "max" ? null : value;
    update();
  });
  const element = h("div", { class: "panel profiles" }, h("div", {}, kind), body);
  const update = latest(async () => {
    if (!model.choices.open.has("profiles")) return;
    const axes = (["columns", "rows", "panels"] as const).map((role) => model.layout.axisOf(role));
    const parts = await Promise.all(
      axes.filter((axis) => axis >= 0).map((axis) => profile(model, axis, average)),
    );
    body.replaceChildren(...parts);
  });
  model.on(["layout"], update);
  update();
  return element;
}

async function profile(model: Model, axis: number, average: Average): Promise<HTMLElement> {
  const { layout, setup, engine } = model;
  const [selection, name] = [layout.selection(), setup.dims[axis] ?? ""];
  const { count } = layout.use(axis);
  const block = Math.ceil(count / MOST_POINTS);
  const cells = await engine.tile(selection, shapeOf(selection).with(axis, block), average);
  if (!cells) return h("div");
  const fill = setup.spread.fillBelow ?? -Infinity;
  const values = Array.from(cells.high, (high, at) => {
    const low = cells.low[at] ?? 0;
    return high < fill
      ? NaN
      : average
        ? high
        : Math.max(Math.abs(high), low < fill ? 0 : Math.abs(low));
  });
  const size = (at: number) => Math.abs(values[at] ?? 0) || 0;
  const top = [...values.keys()].sort((a, b) => size(b) - size(a)).slice(0, RANKED);

  const canvas = h("canvas", { role: "img", "aria-label": `profile along ${name}` });
  const context = prepareCanvas(canvas, WIDTH, HEIGHT);
  const [reach, step] = [size(top[0] ?? 0) || 1, WIDTH / values.length];
  const base = values.some((value) => value < 0) ? HEIGHT / 2 : HEIGHT;
  values.forEach((value, at) => {
    const mark = cells.flags[at] ? markOf(cells.flags[at] ?? 0, 0, setup) : undefined;
    if (!context) return;
    context.fillStyle = mark === null ? setup.marks.unstored : (mark ?? setup.marks.ink);
    const [from, height] = mark === undefined ? [base, (-value / reach) * base] : [0, HEIGHT];
    context.fillRect(
      Math.floor(at * step),
      from,
      Math.max(1, Math.floor(step) - Number(step > 3)),
      height,
    );
  });

  const ranking = top
    .filter((at) => !Number.isNaN(values[at]))
    .map(async (at) => {
      const part = layout.selection({
        [axis]: { start: at * block, stop: Math.min(count, (at + 1) * block) },
      });
      const peak = async () =>
        absolute(part, (await engine.largest(part, 1))?.found[0]?.index ?? part.start.map(() => 0));
      const index = block > 1 ? ((await peak())[axis] ?? 0) : layout.indexAt(axis, at);
      const label = model.label(axis, index);
      const place = `${index * (model.factors[axis] ?? 1)}${label === undefined ? "" : ` ${label}`}`;
      const item = button("", `${name} ${place}`, async () => model.jumpTo(await peak()));
      item.append(
        h("b", {}, place),
        " ",
        h("span", { class: "muted" }, inUnits(setup.spread, values[at] ?? 0)),
      );
      return item;
    });
  const partial = cells.flags.some((flags) => flags & UNREAD) ? " (partly read)" : "";
  const title = `along ${name}${block > 1 ? `, in blocks of ${block}` : ""}${partial}`;
  const list = h(
    "div",
    { class: "row ranking", "aria-label": `top of ${name}` },
    ...(await Promise.all(ranking)),
  );
  return h("div", { class: "panel" }, h("div", { class: "muted small" }, title), canvas, list);
}
