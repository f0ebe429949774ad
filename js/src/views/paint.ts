import { type Axis, cellsIn, type Stretch } from "./axis.ts";
import type { Tile } from "./tiles.ts";

type Context = CanvasRenderingContext2D;
export type Cell = { row: number; column: number };

const INK = "#5b8fc9";
const LINE_MARGIN = 8;
const FONT = "11px Menlo, Consolas, monospace";

export const hasRoomForNumbers = (rows: Axis, columns: Axis) =>
  columns.scale >= 30 && rows.scale >= 14;

/** Where a tile lies in the pane. Its last cell is drawn as large as the others. */
function span(axis: Axis, part: Stretch): [from: number, length: number] {
  return [axis.toPixel(part.start), cellsIn(part) * part.pool * axis.scale];
}

function centre(axis: Axis, part: Stretch, cell: number): number {
  return axis.toPixel(part.start + (cell + 0.5) * part.pool);
}

function ring(context: Context, x: number, y: number, colour: string): void {
  context.beginPath();
  context.arc(x, y, 7, 0, 2 * Math.PI);
  for (const [width, style] of [[4, "#fff"] as const, [2, colour] as const]) {
    context.lineWidth = width;
    context.strokeStyle = style;
    context.stroke();
  }
}

function hatch(context: Context, width: number, height: number): void {
  context.beginPath();
  for (let x = 0; x < width + height; x += 6) {
    context.moveTo(x, 0);
    context.lineTo(x - height, height);
  }
  context.lineWidth = 0.7;
  context.strokeStyle = "#999";
  context.stroke();
}

/** Draws the tiles in order. Whatever none of them has read stays hatched. */
export function paintHeatmap(context: Context, tiles: Tile[], rows: Axis, columns: Axis): void {
  context.imageSmoothingEnabled = false;
  for (const tile of tiles) {
    const [[y, height], [x, width]] = [span(rows, tile.rows), span(columns, tile.columns)];
    context.clearRect(x, y, width, height);
    context.drawImage(tile.picture, x, y, width, height);
  }
  context.globalCompositeOperation = "destination-over";
  if (tiles.length) hatch(context, columns.pixels, rows.pixels);
  context.globalCompositeOperation = "source-over";
  const tile = tiles.at(-1);
  if (!tile) return;
  if (columns.scale >= 14 && rows.scale >= 14) paintGrid(context, rows, columns);
  if (hasRoomForNumbers(rows, columns)) {
    paintNumbers(context, tile, rows, columns);
    return;
  }
  const across = cellsIn(tile.columns);
  for (const [cell, colour] of tile.rings) {
    const y = centre(rows, tile.rows, Math.floor(cell / across));
    ring(context, centre(columns, tile.columns, cell % across), y, colour);
  }
}

/** So that cells of nearly one colour can be told apart. */
function paintGrid(context: Context, rows: Axis, columns: Axis): void {
  context.fillStyle = "rgba(255, 255, 255, 0.35)";
  for (let at = Math.floor(columns.start) + 1; columns.toPixel(at) < columns.pixels; at++) {
    context.fillRect(Math.round(columns.toPixel(at)), 0, 1, rows.pixels);
  }
  for (let at = Math.floor(rows.start) + 1; rows.toPixel(at) < rows.pixels; at++) {
    context.fillRect(0, Math.round(rows.toPixel(at)), columns.pixels, 1);
  }
}

const colourCache = new WeakMap<Tile, Uint8ClampedArray>();

function colours(tile: Tile): Uint8ClampedArray {
  let known = colourCache.get(tile);
  if (!known) {
    const { naturalWidth: width, naturalHeight: height } = tile.picture;
    const context = new OffscreenCanvas(width, height).getContext("2d");
    context?.drawImage(tile.picture, 0, 0);
    known = context?.getImageData(0, 0, width, height).data ?? new Uint8ClampedArray();
    colourCache.set(tile, known);
  }
  return known;
}

function paintNumbers(context: Context, tile: Tile, rows: Axis, columns: Axis): void {
  if (!tile.short) return;
  const [across, rgba] = [cellsIn(tile.columns), colours(tile)];
  Object.assign(context, { font: FONT, textAlign: "center", textBaseline: "middle" });
  tile.short.forEach((text, cell) => {
    // A number is shown whole or not at all.
    if (context.measureText(text).width > columns.scale - 2) return;
    const [red = 0, green = 0, blue = 0] = rgba.subarray(4 * cell, 4 * cell + 3);
    context.fillStyle = 0.3 * red + 0.59 * green + 0.11 * blue > 140 ? "#111" : "#fff";
    const y = centre(rows, tile.rows, Math.floor(cell / across));
    context.fillText(text, centre(columns, tile.columns, cell % across), y + 0.5);
  });
}

export function paintLine(
  context: Context,
  tile: Tile,
  height: number,
  columns: Axis,
  ink: string,
) {
  const { low = [], high = [] } = tile;
  const step = tile.columns.pool * columns.scale;
  const x = (cell: number) => centre(columns, tile.columns, cell);
  const y = (level = 0) => height - LINE_MARGIN - level * (height - 2 * LINE_MARGIN);

  context.imageSmoothingEnabled = false;
  context.globalAlpha = step > 8 ? 0.45 : 1;
  const [from, length] = span(columns, tile.columns);
  context.drawImage(tile.picture, from, 0, length, height);
  context.globalAlpha = 1;

  Object.assign(context, { fillStyle: INK, strokeStyle: INK, lineJoin: "round", font: FONT });
  context.lineWidth = step < 3 ? 1 : 1.5;
  for (let first = 0; first < high.length; first++) {
    let last = first;
    if ((high[first] ?? -1) < 0) continue;
    while ((high[last + 1] ?? -1) >= 0) last++;
    context.beginPath();
    for (let cell = first; cell <= last; cell++) context.lineTo(x(cell), y(high[cell]));
    for (let cell = last; cell >= first; cell--) context.lineTo(x(cell), y(low[cell]));
    context.fill();
    context.stroke();
    for (let cell = first; cell <= last && (step >= 8 || first === last); cell++) {
      context.beginPath();
      context.arc(x(cell), y(high[cell]), 2.2, 0, 2 * Math.PI);
      context.fill();
    }
    first = last;
  }

  Object.assign(context, { fillStyle: ink, textAlign: "center", textBaseline: "middle" });
  tile.short?.forEach((text, cell) => {
    if (step < 30 || context.measureText(text).width > step - 2) return;
    const level = (high[cell] ?? -1) < 0 ? 0.5 : (high[cell] ?? 0);
    // On the side that the line bends away from, unless the edge is in the way.
    const around = ((high[cell - 1] ?? level) + (high[cell + 1] ?? level)) / 2;
    const below = level > 0.85 || (level > 0.15 && around > level);
    context.fillText(text, x(cell), y(level) + (below ? 12 : -11));
  });
  for (const [cell, colour] of step < 30 ? tile.rings : []) {
    const [bottom = -1, top = -1] = [low[cell], high[cell]];
    ring(context, x(cell), y(top < 0 ? 0.5 : top >= 1 - bottom ? top : bottom), colour);
  }
}

export function outline(context: Context, cell: Cell, rows: Axis, columns: Axis): void {
  if (columns.scale < 5 || rows.scale < 5) return;
  const [x, y] = [columns.toPixel(cell.column), rows.toPixel(cell.row)];
  for (const [inset, style] of [[1.5, "#fff"] as const, [0.5, "#111"] as const]) {
    context.lineWidth = 1;
    context.strokeStyle = style;
    context.strokeRect(x + inset, y + inset, columns.scale - 2 * inset, rows.scale - 2 * inset);
  }
}
