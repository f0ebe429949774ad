// Cells to colours. With the usual choices this gives the card's own picture; a browser test
// holds the two together.

import type { Pair, Setup } from "../../messages.ts";
import { clamp } from "../common/clamp.ts";
import { type Cells, NAN, NEGINF, POSINF, UNREAD } from "./engine.ts";
import { digitsToTellApart, inUnits } from "./numbers.ts";

// It marks the pixels to ignore in a segmentation mask.
const VOID_LABEL = 255;
const MOST_CLASSES = 11;

export type Rgb = [number, number, number];

export interface Colouring {
  map: string;
  norm: "linear" | "log" | "symlog";
  range: "robust" | "full" | Pair;
  pooling: "largest" | "max" | "min" | "mean" | "rms";
  /** Whether each panel has a scale of its own. */
  separate: boolean;
  image: boolean;
}

export interface Scale {
  colour(value: number): Rgb;
  steps: Rgb[];
  top: string;
  bottom: string;
}

const MOST_RINGS = 12;
const POOLING_WORDS = { max: "maximum", min: "minimum", mean: "mean", rms: "rms" };

export const rgb = (hex: string) =>
  [0, 2, 4].map((at) => Number.parseInt(hex.replace("#", "").slice(at, at + 2), 16)) as Rgb;

/** Returns the range of sorted values, without a thin tail that would wash out the rest. */
function usualRange(ordered: Float64Array): Pair {
  const tail = Math.floor(ordered.length / 500) + Number(ordered.length >= 64);
  const [low = 0, near = 0, far = 0, high = 0] = [0, tail, -1 - tail, -1].map((at) =>
    ordered.at(at),
  );
  const margin = (far - near) / 4;
  if (near === far) return [low, high];
  return [
    low >= near - 4 * margin ? low : near - margin,
    high <= far + 4 * margin ? high : far + margin,
  ];
}

/** Returns the number that each cell is coloured by (NaN if none), and its name. */
export function shownValues(
  cells: Cells,
  { spread }: Setup,
  colouring: Colouring,
  pooled: boolean,
) {
  const [least, most] = spread.range;
  const signed = least < 0 && most > 0;
  const automatic = spread.pooling;
  const pooling = !pooled ? "max" : colouring.pooling === "largest" ? automatic : colouring.pooling;
  const magnitudes = signed && (pooling === "largest" || (!pooled && spread.sparse));
  const fill = spread.fillBelow ?? -Infinity;
  // Plain loops, here and in painting: a tile has 10^5 cells, and a callback for each is slow.
  const values = new Float64Array(cells.high.length);
  for (let cell = 0; cell < values.length; cell++) {
    const high = cells.high[cell] ?? NaN;
    const own = cells.low[cell] ?? high;
    const low = own >= fill ? own : high;
    values[cell] =
      high < fill ? NaN : magnitudes ? Math.max(high, -low) : pooling === "min" ? low : high;
  }
  const words = pooling === "largest" ? "largest |x|" : POOLING_WORDS[pooling];
  return { values, magnitudes, words };
}

function sortedFinite(values: Float64Array): Float64Array {
  const ordered = values.slice().sort();
  // NaN sorts last, and cells hold no infinity.
  return ordered.subarray(0, ordered.findLastIndex(Number.isFinite) + 1);
}

/** The extreme of some classes is one of them, so it keeps its colour in a pooled picture. */
export function hasClasses(values: Float64Array, { spread }: Setup): boolean {
  const [, high] = spread.range[1] === VOID_LABEL ? spread.usual : spread.range;
  const isFew = spread.whole && high - spread.range[0] < MOST_CLASSES;
  return isFew && values.every((each) => Number.isInteger(each) || Number.isNaN(each));
}

/** Builds a colour scale: the whole tensor's if `ofTensor`, or else that of the values. */
export function makeScale(
  values: Float64Array,
  setup: Setup,
  colouring: Colouring,
  ofTensor: boolean,
): Scale {
  const { spread } = setup;
  const ordered = ofTensor && colouring.norm !== "log" ? undefined : sortedFinite(values);
  const [least, most] =
    ofTensor || !ordered ? spread.range : [ordered[0] ?? 0, ordered.at(-1) ?? 0];
  const shared = colouring.pooling === "largest" ? spread.shared : null;
  const robust = ofTensor || !ordered ? spread.usual : (shared ?? usualRange(ordered));
  const chosen = Array.isArray(colouring.range) ? colouring.range : undefined;
  let [bottom, top] = chosen ?? (colouring.range === "robust" ? robust : [least, most]);
  // Cells that are all alike are placed among the tensor's values.
  if (bottom === top && !chosen && !ofTensor) {
    const isMagnitude = colouring.pooling === "largest" && spread.pooling === "largest";
    [bottom, top] = isMagnitude ? [0, top] : spread.range;
  }
  const logarithmic = colouring.norm === "log";
  const diverging = bottom < 0 && top > 0 && !logarithmic && !colouring.image;
  if (diverging && !chosen) [bottom, top] = [Math.min(bottom, -top), Math.max(top, -bottom)];
  if (logarithmic) {
    // Of magnitudes, down to the smallest in sight, but no more than twelve decades.
    top = Math.max(top, -bottom) || 1;
    const smallest = ordered?.reduce((a, b) => (b ? Math.min(a, Math.abs(b)) : a), top) ?? top;
    bottom = chosen && bottom > 0 ? bottom : Math.min(top / 10, Math.max(smallest, top * 1e-12));
  } else if (spread.whole && !chosen && (ofTensor || ordered?.every(Number.isInteger))) {
    [bottom, top] = [Math.floor(bottom), Math.ceil(top)];
  }
  const linear = colouring.norm === "linear";
  const categories =
    ofTensor && spread.whole && linear && !chosen && top > bottom && top - bottom < MOST_CLASSES;
  const family = spread.sparse ? "pattern" : "Blues";
  const automatic = diverging ? "RdBu_r" : spread.pooling === "min" ? `${family}_r` : family;
  const ramp = setup.ramps[colouring.map === "auto" ? automatic : colouring.map] ?? "";
  const hexes =
    categories && colouring.map === "auto"
      ? setup.categories.slice(0, top - bottom + 1)
      : undefined;
  const steps = (hexes ?? ramp.match(/.{6}/g) ?? []).map(rgb);

  const knee = Math.max(top, -bottom) / 1000;
  const warp = {
    linear: (value: number) => value,
    log: (value: number) => Math.log(Math.abs(value)),
    symlog: (value: number) => Math.sign(value) * Math.log1p(Math.abs(value) / knee),
  }[colouring.norm];
  const from = warp(bottom);
  const length = warp(top) - warp(bottom);
  const flat = top || spread.origin !== "0" ? 0.5 : 0;
  const digits = digitsToTellApart(bottom, top, 3);
  return {
    steps,
    top:
      (Math.max(most, logarithmic ? -least : most) > top ? "≥" : "") + inUnits(spread, top, digits),
    bottom: (least < bottom ? "≤" : "") + inUnits(spread, bottom, digits),
    colour(value) {
      const position = length > 0 ? clamp((warp(value) - from) / length, 0, 1) : flat;
      return steps[Math.round(position * (steps.length - 1))] ?? [0, 0, 0];
    },
  };
}

/** Returns the special colour of a cell, if it has one, or null if it was not read. */
export function markOf(
  flags: number,
  value: number,
  { marks, spread }: Setup,
): string | null | undefined {
  if (flags & NAN) return marks.nan;
  if (flags & POSINF) return marks.posinf;
  if (flags & NEGINF && !spread.masked) return marks.neginf;
  if (flags & UNREAD) return null;
  if (Number.isNaN(value)) return spread.sparse ? marks.unstored : marks.masked;
  return undefined;
}

/** Returns the cells to ring, and a legend of the colours that are not on the scale. */
export function marksIn(cells: Cells, values: Float64Array, setup: Setup, standouts: boolean) {
  const { marks, spread } = setup;
  const byColour = new Map<string | null, number[]>();
  values.forEach((value, cell) => {
    const mark = markOf(cells.flags[cell] ?? 0, value, setup);
    if (mark === undefined) return;
    const list = byColour.get(mark) ?? byColour.set(mark, []).get(mark);
    if (list && list.length <= MOST_RINGS) list.push(cell);
  });
  const names = {
    nan: "NaN",
    posinf: "+inf",
    neginf: "-inf",
    masked: "masked",
    unstored: "not stored",
  };
  const rings: [number, string][] = [];
  const legend: [string, string][] = [];
  for (const [kind, name] of Object.entries(names)) {
    const colour = marks[kind as keyof typeof names];
    const found = byColour.get(colour) ?? [];
    if (found.length) legend.push([colour, name]);
    const ringed = found.length <= MOST_RINGS && !["masked", "unstored"].includes(kind);
    if (ringed) rings.push(...found.map((cell): [number, string] => [cell, colour]));
  }
  if (byColour.has(null)) legend.push(["#999", "hatched: not read"]);
  const filled = values.reduce((count, value) => count + Number(!Number.isNaN(value)), 0);
  if (spread.sparse && filled <= MOST_RINGS && values.length > 256) {
    values.forEach((value, cell) => void (Number.isNaN(value) || rings.unshift([cell, marks.ink])));
  }
  const far = standouts && filled >= 16 ? farCells(cells, values, setup) : [];
  if (far.length) legend.push([marks.outlier, "ring: far from the rest"]);
  return {
    rings: [...far.map((cell): [number, string] => [cell, marks.outlier]), ...rings],
    legend,
  };
}

function farCells({ low, high }: Cells, values: Float64Array, { spread }: Setup): number[] {
  const top: [cell: number, distance: number][] = [];
  values.forEach((value, cell) => {
    const bottom =
      (low[cell] ?? 0) >= (spread.fillBelow ?? -Infinity) ? (low[cell] ?? 0) : spread.centre;
    const distance = Math.max((high[cell] ?? 0) - spread.centre, spread.centre - bottom);
    if (Number.isNaN(value) || distance <= (top[3]?.[1] ?? -1)) return;
    top.push([cell, distance]);
    top.sort((a, b) => b[1] - a[1]).splice(4);
  });
  const ratio = values.length > 256 ? 2 : 10;
  const standsOut = (count: number) => {
    const [own = 0, next = 0] = [top[count - 1]?.[1], top[count]?.[1]];
    return own > next && own >= ratio * next;
  };
  return top.slice(0, [3, 2, 1].find(standsOut) ?? 0).map(([cell]) => cell);
}
