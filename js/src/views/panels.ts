import { h } from "./dom.ts";
import type { Box } from "./readout.ts";

export interface PanelGrid {
  /** For each leading axis, how many slices share a panel. */
  pool: number[];
  columns: number;
  gap: number;
}

/** Turns the card's small multiples into a map: it marks the open slice, and a click picks one. */
export function linkPanels(
  picture: HTMLElement,
  shape: number[],
  { pool, columns, gap }: PanelGrid,
  pick: (box: Box) => void,
): (leading: number[]) => void {
  const image = picture.querySelector("img") as HTMLImageElement;
  const counts = pool.map((step, axis) => Math.ceil((shape[axis] ?? 1) / step));
  const panels = counts.reduce((a, b) => a * b, 1);
  const rows = Math.ceil(panels / columns);
  const [width, height] = ["width", "height"].map((name) => Number(image.getAttribute(name))) as [
    number,
    number,
  ];
  const [across, down] = [(width + gap) / columns, (height + gap) / rows];
  const frame = h("div", {
    class: "nbt-open-panel",
    style: "position:absolute;outline:2px solid #2f6fb7;border-radius:1px;pointer-events:none",
  });
  picture.append(frame);
  Object.assign(picture.style, { position: "relative", cursor: "pointer", width: "fit-content" });

  image.addEventListener("click", (event) => {
    const column = Math.floor((event.offsetX * width) / image.clientWidth / across);
    let panel = Math.floor((event.offsetY * height) / image.clientHeight / down) * columns + column;
    if (panel >= panels) return;
    const box = { start: shape.map(() => 0), stop: [...shape] };
    for (let axis = counts.length - 1; axis >= 0; axis--) {
      const [count = 1, step = 1, size = 1] = [counts[axis], pool[axis], shape[axis]];
      const start = (panel % count) * step;
      [box.start[axis], box.stop[axis]] = [start, Math.min(size, start + step)];
      panel = Math.floor(panel / count);
    }
    pick(box);
  });

  return (leading) => {
    const panel = leading.reduce(
      (number, at, axis) => number * (counts[axis] ?? 1) + Math.floor(at / (pool[axis] ?? 1)),
      0,
    );
    const percent = (pixels: number, whole: number) => `${(100 * pixels) / whole}%`;
    Object.assign(frame.style, {
      left: percent((panel % columns) * across, width),
      top: percent(Math.floor(panel / columns) * down, height),
      width: percent(across - gap, width),
      height: percent(down - gap, height),
    });
  };
}
