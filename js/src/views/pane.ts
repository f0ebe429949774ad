import { Axis, type Stretch } from "./axis.ts";
import { h, INK_ON_ANY_THEME, prepareCanvas } from "./dom.ts";
import { type Steerable, steer } from "./gestures.ts";
import { latest } from "./latest.ts";
import { type Cell, hasRoomForNumbers, outline, paintHeatmap, paintLine } from "./paint.ts";
import { type Box, type Namer, Readout } from "./readout.ts";
import type { Session } from "./session.ts";
import { cellAt, fetchTile, type Tile, withoutRow } from "./tiles.ts";

export interface Home {
  pool: number[];
  size: [height: number, width: number];
}

// The size of a cell at full zoom: room for a number.
const CELL_HEIGHT = 25;
const CELL_WIDTH = 64;
const ROOM_HEIGHT = 175;
const MARGIN = 0.3;
const HELP = "Drag to pan. To zoom: double-click, Ctrl and the wheel, or the + and - keys.";

/** One slice of a tensor, from its overview down to single cells. */
export class Pane implements Steerable {
  readonly element: HTMLElement;
  readonly caption = h("div");
  /** Called after every change of what is shown. */
  onChange = () => {};
  drifted = false;
  leading: number[];

  readonly #canvas = h("canvas", { tabindex: "0", role: "img", "aria-label": HELP });
  readonly #scale = h("div", { class: "scale" });
  readonly #readout: Readout;
  readonly #isLine: boolean;
  readonly #rows: Axis;
  readonly #columns: Axis;
  readonly #load: () => void;
  #overview: Tile | undefined;
  #detail: Tile | undefined;
  #labelled: Tile | undefined;
  #pointer: [number, number] | undefined;
  #chosen: Cell | undefined;
  #announced = false;
  #frame = 0;

  constructor(session: Session, shape: number[], home: Home, width: number, name: Namer) {
    const [homeHeight, homeWidth] = home.size;
    const [size, pool] = [(at: number) => shape.at(at) ?? 1, (at: number) => home.pool.at(at) ?? 1];
    this.#isLine = shape.length === 1;
    this.#rows = this.#isLine
      ? new Axis(1, 1, homeHeight, homeHeight, homeHeight)
      : new Axis(size(-2), pool(-2), homeHeight, Math.max(homeHeight, ROOM_HEIGHT), CELL_HEIGHT);
    this.#columns = new Axis(size(-1), pool(-1), homeWidth, width, CELL_WIDTH);
    this.leading = shape.slice(0, -2).fill(0);
    this.#readout = new Readout(session, name);
    this.element = h("div", { class: "pane" }, this.#canvas, this.#scale, this.#readout.element);
    this.#load = latest(() => this.#fetch(session));
    steer(this.#canvas, this);
    session.card.addEventListener("pointerleave", () => this.pointAt(), { signal: session.signal });
    this.#changed();
  }

  get atHome(): boolean {
    return this.#rows.atHome && this.#columns.atHome;
  }

  /** The indices in sight. */
  get visible(): Box {
    const [rows, columns] = [this.#rows, this.#columns].map((axis) => ({
      start: axis.indexAt(0),
      stop: axis.atHome ? axis.size : axis.indexAt(axis.pixels - 0.5) + 1,
    })) as [Stretch, Stretch];
    return this.#box(rows, columns);
  }

  setWidth(width: number): void {
    this.#columns.setRoom(width);
    this.#changed();
  }

  setLeading(leading: number[]): void {
    if (String(leading) === String(this.leading)) return;
    this.leading = leading;
    this.#chosen = undefined;
    this.#changed();
  }

  /** Zooms in on one value. */
  jumpTo(index: number[]): void {
    this.setLeading(index.slice(0, -2));
    this.#chosen = { row: index.at(-2) ?? 0, column: index.at(-1) ?? 0 };
    this.#pointer = undefined;
    this.#announced = true;
    for (const axis of [this.#rows, this.#columns]) axis.zoom(Infinity, 0);
    this.#rows.centre(this.#chosen.row);
    this.#columns.centre(this.#chosen.column);
    this.#changed();
  }

  zoomBy(factor: number, x = this.#columns.pixels / 2, y = this.#rows.pixels / 2): void {
    // The coarser axis zooms alone until cells are square; at the end they widen to fit a number.
    const [rows, columns] = [this.#rows.scale, this.#columns.scale];
    const columnsLead = this.#isLine || rows >= CELL_HEIGHT;
    const scale = factor * (columnsLead ? columns : Math.min(rows, columns));
    this.#rows.zoom(scale, y);
    this.#columns.zoom(scale, x);
    this.#changed();
  }

  panBy(x: number, y: number): void {
    this.#rows.moveTo(this.#rows.start + y / this.#rows.scale);
    this.#columns.moveTo(this.#columns.start + x / this.#columns.scale);
    this.#changed();
  }

  reset(): void {
    this.#chosen = undefined;
    this.zoomBy(0);
  }

  pointAt(position?: [number, number]): void {
    this.#pointer = position;
    this.#announced = false;
    this.#redraw();
  }

  #box(rows: Omit<Stretch, "pool">, columns: Omit<Stretch, "pool">): Box {
    const next = this.leading.map((at) => at + 1);
    return {
      start: withoutRow(this.#isLine, this.leading, rows.start, columns.start),
      stop: withoutRow(this.#isLine, next, rows.stop, columns.stop),
    };
  }

  #ofThisSlice(tile: Tile | undefined): tile is Tile {
    return tile?.leading === this.leading;
  }

  async #fetch(session: Session): Promise<void> {
    const { atHome, leading } = this;
    const have = atHome ? this.#overview : this.#detail;
    const [rows, columns] = [this.#rows, this.#columns];
    const covered = have && rows.isCoveredBy(have.rows) && columns.isCoveredBy(have.columns);
    // A large tile comes without numbers, so zooming into it needs a smaller one.
    const unwritten = hasRoomForNumbers(rows, columns) && !have?.short;
    if (session.signal.aborted || (this.#ofThisSlice(have) && covered && !unwritten)) return;
    const where = { leading, rows: rows.stretch(MARGIN), columns: columns.stretch(MARGIN) };
    const tile = await fetchTile(session, this.#isLine, where, rows.pixels);
    if (!tile) return;
    if (atHome) this.#overview = tile;
    else this.#detail = tile;
    this.drifted ||= tile.drifted;
    this.#redraw();
  }

  #changed(): void {
    this.#load();
    this.#redraw();
  }

  #redraw(): void {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#draw();
      this.onChange();
    });
  }

  #draw(): void {
    const [rows, columns, canvas] = [this.#rows, this.#columns, this.#canvas];
    const known = [this.#overview, this.atHome ? undefined : this.#detail];
    const current = known.filter((tile) => this.#ofThisSlice(tile));
    // Until a new slice arrives the old one stays, dimmed, so a slider doesn't flicker.
    const tiles = current.length ? current : known.filter((tile) => tile !== undefined).slice(-1);
    const tile = tiles.at(-1);
    const sharp = tile && rows.isCoveredBy(tile.rows) && columns.isCoveredBy(tile.columns);
    canvas.classList.toggle("outdated", !(current.length && sharp));
    canvas.classList.toggle("zoomed", !this.atHome);
    canvas.ariaBusy = String(!(current.length && sharp));
    const context = prepareCanvas(canvas, columns.pixels, rows.pixels);
    if (!context || !tile) return;
    if (this.#isLine) paintLine(context, tile, rows.pixels, columns, INK_ON_ANY_THEME);
    else paintHeatmap(context, tiles, rows, columns);
    if (tile !== this.#labelled) {
      this.#labelled = tile;
      this.#scale.innerHTML = tile.scale;
      this.caption.innerHTML = tile.caption;
    }
    this.#explain(context, current.length && sharp ? tile : undefined);
  }

  /** Outlines the cell under the pointer, or the one jumped to, and says what it holds. */
  #explain(context: CanvasRenderingContext2D, tile: Tile | undefined): void {
    const [rows, columns, pointer] = [this.#rows, this.#columns, this.#pointer];
    const hovered = pointer && {
      row: rows.indexAt(pointer[1]),
      column: columns.indexAt(pointer[0]),
    };
    for (const each of [this.#chosen, hovered]) {
      if (each && !this.#isLine) outline(context, each, rows, columns);
    }
    const cell = hovered ?? (this.#announced ? this.#chosen : undefined);
    const number = cell && tile && cellAt(tile, cell.row, cell.column);
    const x = cell ? columns.toPixel(cell.column + 1) : -1;
    const y = cell ? rows.toPixel(cell.row + 0.5) : -1;
    const inSight = hovered || (x > 0 && x <= columns.pixels + 1 && y > 0 && y <= rows.pixels);
    if (!cell || !tile || number === undefined || !inSight) {
      this.#readout.hide();
      return;
    }
    const around = (at: number, axis: Axis, { pool }: Stretch) => {
      const start = at - (at % pool);
      return { start, stop: Math.min(axis.size, start + pool) };
    };
    const box = this.#box(
      around(cell.row, rows, tile.rows),
      around(cell.column, columns, tile.columns),
    );
    this.#readout.show(box, tile.exact?.[number], x + 6, Math.min(y, rows.pixels));
  }
}
