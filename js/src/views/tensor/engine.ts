import { unpack } from "../common/packing.ts";
import type { Session } from "../session.ts";
import { type Floats, type PackedNumbers, type Pair, unpackNumbers } from "./setup.ts";

export type Reduction = "mean" | "max" | "rms";
export type Average = "mean" | "rms" | null;
export const [NAN, POSINF, NEGINF, UNREAD] = [1, 2, 4, 8];

/** Part of the tensor. It keeps every axis, a reduced one at length 1. */
export interface Selection {
  start: number[];
  count: number[];
  step: number[];
  reduced: number[];
  reduction: Reduction;
}

export const shapeOf = ({ count, reduced }: Selection) =>
  count.map((n, at) => (reduced[at] ? 1 : n));

/** Cells in row-major order. One with no finite value has NaN for its ends. */
export interface Cells {
  low: Floats;
  high: Floats;
  flags: Uint8Array;
  drifted?: boolean;
  /** For a small tile of single values. */
  exact?: string[] | null;
  short?: string[];
}

/** An index within the selection, and the exact value there. */
export interface Found {
  index: number[] | null;
  text: string | null;
  note?: string;
}

export interface Stats {
  pairs: [label: string, text: string][];
  argmin: number[] | null;
  argmax: number[] | null;
}

export interface Search {
  after: number[] | null;
  backwards: boolean;
  /** Without one, NaN and infinities are sought. */
  threshold: number | null;
}

export interface Distribution {
  low: number;
  high: number;
  counts: number[] | null;
  quantiles: (number | null)[];
  lost: Pair[];
  total: number;
  exact: boolean;
}

type Answer<T> = Promise<T | undefined>;

/** Whatever has the values. An answer is undefined after a failure, which the card has said. */
export interface Engine {
  tile(selection: Selection, pool: number[], average: Average): Answer<Cells>;
  texts(selection: Selection): Answer<{ texts: string[] }>;
  probe(selection: Selection): Answer<Found>;
  stats(selection: Selection, all: boolean): Answer<Stats>;
  find(selection: Selection, search: Search): Answer<Found>;
  largest(selection: Selection, most: number): Answer<{ found: Found[] }>;
  spread(selection: Selection, exact: boolean): Answer<Distribution>;
}

type TileMessage = Omit<Cells, "low" | "high" | "flags"> & {
  low: PackedNumbers | null;
  high: PackedNumbers;
  flags: string;
};

export function kernelEngine({ ask }: Session): Engine {
  return {
    async tile(selection, pool, average) {
      const message = await ask<TileMessage>("tile", { ...selection, pool, average });
      if (!message) return undefined;
      const [high, low, flags] = await Promise.all([
        unpackNumbers(message.high),
        message.low && unpackNumbers(message.low),
        unpack(message.flags),
      ]);
      return { ...message, high, low: low ?? high, flags: new Uint8Array(flags) };
    },
    texts: (selection) => ask("texts", selection),
    probe: (selection) => ask("probe", selection),
    stats: (selection, all) => ask("stats", { ...selection, all }),
    find: (selection, search) => ask("find", { ...selection, ...search }),
    largest: (selection, most) => ask("largest", { ...selection, most: [most] }),
    spread: (selection, exact) => ask("spread", { ...selection, exact }),
  };
}
