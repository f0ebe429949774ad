import type { TableInfo } from "../../messages.ts";
import { h, makePressable } from "../common/dom.ts";
import { numberIn } from "../common/tree.ts";

type Open = (number: number, after: HTMLElement) => void;

/** The remarks above a table, and the bars of its chart, open the rows that they are about. */
export function linkRemarksAndBars(card: HTMLElement, bars: TableInfo["bars"], open: Open): void {
  for (const remark of card.querySelectorAll<HTMLElement>("[class^=nbt-opens-]")) {
    remark.style.textDecoration = "underline dotted rgba(128,128,128,.7)";
    const line = remark.parentElement ?? remark;
    makePressable(remark, "open it", () => open(numberIn(remark, "opens"), line));
  }
  const chart = card.querySelector<HTMLElement>(".nbt-bars");
  const image = chart?.querySelector("img");
  if (!chart || !image) return;
  const hint = "point at a bar for its name, and click to open it";
  const said = h("div", { style: "font-size:12px;line-height:18px;opacity:.65" }, hint);
  chart.append(said);
  const barAt = ({ offsetX }: MouseEvent) =>
    bars[Math.floor((offsetX / image.clientWidth) * bars.length)];
  const say = (words?: string) => {
    said.textContent = words ?? hint;
    said.style.opacity = words ? "1" : ".65";
  };
  image.style.cursor = "pointer";
  image.addEventListener("pointermove", (event) => say(barAt(event)?.[1]));
  image.addEventListener("pointerleave", () => say());
  image.addEventListener("click", (event) => {
    const bar = barAt(event);
    if (bar) open(bar[0], chart);
  });
}
