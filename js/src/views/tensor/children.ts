import { stepper } from "../common/controls.ts";
import { button, h, shadow } from "../common/dom.ts";
import type { Child, Session } from "../session.ts";

/** Turns each section that stands for a tensor of its own into a live view when it is opened. */
export function linkSections(session: Session): Map<string, () => Child> {
  const openers = new Map<string, () => Child>();
  for (const section of session.card.querySelectorAll<HTMLDetailsElement>("details")) {
    const key = /\bnbt-child-(\w+)/.exec(section.className)?.[1];
    if (!key) continue;
    let child: Child | undefined;
    const open = () => {
      section.open = true;
      section.style.flexBasis = "100%";
      child ??= session.child(section.lastElementChild as HTMLElement, key);
      return child;
    };
    section.addEventListener("toggle", () => {
      if (section.open) open();
      else section.style.flexBasis = "";
    });
    if (section.open) open();
    openers.set(key, open);
  }
  return openers;
}

/** The place under a card where one sequence at a time opens as a full view. */
export function sequenceSlot(session: Session, count: number): (number: number) => Child {
  const slot = h("div", { class: "nbt-opened" });
  const body = h("div");
  let shown: { number: number; child: Child } | undefined;
  const close = () => {
    shown?.child.stop();
    shown = undefined;
    slot.remove();
  };
  const open = (number: number) => {
    if (shown?.number !== number) {
      // The last sequence stays in sight until the next arrives, so stepping doesn't flicker.
      shown = { number, child: session.child(body, String(number)) };
    }
    control.show(number);
    if (!slot.isConnected) session.card.append(slot);
    return shown.child;
  };
  const control = stepper("sequence", count, open);
  const tools = h("div", { class: "row" }, control.element, button("close", "close", close));
  slot.append(shadow(h("div", { style: "margin:6px 0 2px" }), tools), body);
  return open;
}
