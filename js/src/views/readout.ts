import { h } from "./dom.ts";
import { latest } from "./latest.ts";
import type { Session } from "./session.ts";

export interface Box {
  start: number[];
  stop: number[];
}

export interface Probe {
  index: number[] | null;
  text: string | null;
  /** For ragged data: where the value is among the sequences. */
  note?: string;
}

/** Writes a box, given on the axes that are read, as an index into the tensor itself. */
export type Namer = (box: Box) => string;

export const boxOf = (index: number[]): Box => ({ start: index, stop: index.map((at) => at + 1) });

/** The tooltip with the index and exact value under the pointer. */
export class Readout {
  readonly element = h("div", { class: "readout", role: "tooltip", hidden: "" });
  readonly #name: Namer;
  readonly #probe: () => void;
  #box: Box | undefined;
  #shown = "";

  constructor(session: Session, name: Namer) {
    this.#name = name;
    this.#probe = latest(async () => {
      const box = this.#box;
      const probe = box && (await session.ask<Probe>("probe", box));
      if (!probe || box !== this.#box) return;
      const [here, place] = [name(box), probe.index && name(boxOf(probe.index))];
      if (!place) this.#write(here, probe.text ?? "zoom in for values");
      else {
        const note = probe.note ?? (place === here ? "" : `stands out in ${here}`);
        this.#write(`${place} = ${probe.text}`, note);
      }
    });
  }

  /** Without `text`, the kernel is asked. */
  show(box: Box, text: string | undefined, x: number, y: number): void {
    const name = this.#name(box);
    const key = `${name} ${text}`;
    this.element.hidden = false;
    if (key !== this.#shown) {
      this.#shown = key;
      this.#box = text === undefined ? box : undefined;
      this.#write(text === undefined ? name : `${name} = ${text}`, "");
      if (this.#box) this.#probe();
    }
    this.element.style.left = `${x}px`;
    this.element.style.top = `${y}px`;
    this.#keepInside();
  }

  hide(): void {
    this.element.hidden = true;
    this.#box = undefined;
    this.#shown = "";
  }

  #write(main: string, note: string): void {
    this.element.replaceChildren(h("code", {}, main), ...(note ? [h("div", {}, note)] : []));
    this.#keepInside();
  }

  /** An output clips what sticks out of it. */
  #keepInside(): void {
    this.element.style.marginLeft = "0";
    const edge = (this.element.getRootNode() as ShadowRoot).host.getBoundingClientRect().right;
    const excess = this.element.getBoundingClientRect().right - edge;
    this.element.style.marginLeft = `${-Math.max(0, excess)}px`;
  }
}
