import type { PackedNumbers } from "../../messages.ts";
import { fromBase64, unpack } from "../common/packing.ts";

export type Floats = Float32Array | Float64Array;

export async function unpackNumbers({ single, deflated, bytes }: PackedNumbers): Promise<Floats> {
  const buffer = deflated ? await unpack(bytes) : fromBase64(bytes).buffer;
  return single ? new Float32Array(buffer) : new Float64Array(buffer);
}

export const product = (sizes: number[]) => sizes.reduce((a, b) => a * b, 1);
export const stridesOf = (shape: number[]) => shape.map((_, at) => product(shape.slice(at + 1)));
