import { cellsIn, type Stretch } from "./axis.ts";
import type { Session } from "./session.ts";

/** A tile as the kernel sends it: coloured, and with its numbers already written. */
interface TileMessage {
  image: string;
  rings: [cell: number, colour: string][];
  scale: string;
  caption: string;
  drifted: boolean;
  /** For a line: each cell's ends from 0 to 1, or -1 where it has no value. */
  low?: number[];
  high?: number[];
  /** For a small tile of single values. */
  exact?: string[];
  short?: string[];
}

export interface Tile extends TileMessage {
  leading: number[];
  rows: Stretch;
  columns: Stretch;
  picture: HTMLImageElement;
}

/** A line has no rows in the kernel. Here it has one, so it can be treated as a heatmap. */
export function withoutRow<T>(isLine: boolean, leading: T[], row: T, column: T): T[] {
  return isLine ? [column] : [...leading, row, column];
}

export async function fetchTile(
  session: Session,
  isLine: boolean,
  where: Pick<Tile, "leading" | "rows" | "columns">,
  height: number,
): Promise<Tile | undefined> {
  const slice = where.leading.map((start) => ({ start, stop: start + 1, pool: 1 }));
  const box = withoutRow(isLine, slice, where.rows, where.columns);
  const message = await session.ask<TileMessage>("tile", {
    start: box.map((part) => part.start),
    stop: box.map((part) => part.stop),
    pool: box.map((part) => part.pool),
    height: [height],
  });
  if (!message) return undefined;
  const picture = new Image();
  picture.src = message.image;
  await picture.decode();
  return { ...message, ...where, picture };
}

/** The number of the cell that holds an index, if the tile has it. */
export function cellAt({ rows, columns }: Tile, row: number, column: number): number | undefined {
  const inside = (at: number, part: Stretch) => at >= part.start && at < part.stop;
  const step = (at: number, part: Stretch) => Math.floor((at - part.start) / part.pool);
  if (!inside(row, rows) || !inside(column, columns)) return undefined;
  return step(row, rows) * cellsIn(columns) + step(column, columns);
}
