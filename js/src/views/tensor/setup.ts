import { fromBase64, unpack } from "../common/packing.ts";

export type Pair = [number, number];
export type Floats = Float32Array | Float64Array;

export interface PackedNumbers {
  single: boolean;
  deflated: boolean;
  bytes: string;
}

/** Where the values lie. All numbers are in units: (value − origin) / 2**exponent. */
export interface Spread {
  range: Pair;
  /** The same, less any thin tails. */
  usual: Pair;
  centre: number;
  /** Values below this are the fill of a mask; with `masked`, so is -inf. */
  fillBelow: number | null;
  masked: boolean;
  sparse: boolean;
  origin: string;
  exponent: number;
  whole: boolean;
}

export interface Imaging {
  rows: number;
  columns: number;
  colour: number | null;
  panels: number | null;
  /** For each channel, the values that are black and white. */
  range: Pair[];
  on: boolean;
}

export interface LocalValues {
  values: PackedNumbers;
  absent: string | null;
  /** How many of the tensor's values each one stands for, along each axis. */
  pool: number[];
  note: string;
}

/** What the kernel says of a tensor. "Axes" are those that are read: all but those of length 1. */
export interface Setup {
  name: string;
  library: "torch" | "numpy";
  shape: number[];
  /** Their numbers among the tensor's own `rank` axes. */
  axes: number[];
  rank: number;
  dims: string[];
  labels: (string[] | null)[];
  /** The card's own picture: for rank 1 and 2 its cells, and otherwise its panels. */
  home: { pool: number[]; size: Pair } | null;
  panels: { pool: number[]; columns: number; gap: number } | null;
  spread: Spread;
  boolean: boolean;
  colormap: string;
  choices: string[];
  /** RGB steps in hexadecimal. */
  ramps: Record<string, string>;
  categories: string[];
  marks: Record<"nan" | "posinf" | "neginf" | "masked" | "unstored" | "outlier" | "ink", string>;
  imaging: Imaging | null;
  /** The largest magnitude that stays finite, and the largest that becomes zero. */
  formats: Record<string, Pair>;
  quantiles: number[];
  local: LocalValues | null;
  /** Whether the view follows the tensor itself, not a copy. */
  current: boolean;
}

export async function unpackNumbers({ single, deflated, bytes }: PackedNumbers): Promise<Floats> {
  const buffer = deflated ? await unpack(bytes) : fromBase64(bytes).buffer;
  return single ? new Float32Array(buffer) : new Float64Array(buffer);
}

export const product = (sizes: number[]) => sizes.reduce((a, b) => a * b, 1);
export const stridesOf = (shape: number[]) => shape.map((_, at) => product(shape.slice(at + 1)));
