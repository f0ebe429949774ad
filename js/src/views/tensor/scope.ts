import type { Selection } from "../../messages.ts";
import { choice, h } from "../common/dom.ts";
import type { Window } from "./layout.ts";
import type { Model } from "./model.ts";

/** Lets a panel look through every position of the sliders, or only at the current one. */
export function scope(model: Model, label: string, changed: () => void) {
  let throughSliders = true;
  const options = { all: "in all slices", one: "in this slice" };
  const select = choice(label, options, "all", (value) => {
    throughSliders = value === "all";
    changed();
  });
  const element = h("span", {}, select);
  const offer = () => {
    element.hidden = model.layout.axisOf("slider") < 0;
  };
  model.on(["layout"], offer);
  offer();
  const selection = (window: Window = {}): Selection =>
    model.layout.selection(window, throughSliders);
  return { element, selection };
}
