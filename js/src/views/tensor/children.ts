import { stepper } from "../common/controls.ts";
import { Drawer } from "../common/drawer.ts";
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

/** Opens one sequence at a time as a full view, under the card. */
export function sequenceOpener(session: Session, count: number): (number: number) => Child {
  const drawer = new Drawer(session);
  const open = (number: number) => {
    if (!drawer.isOpen) drawer.open().append(control.element);
    control.show(number);
    return drawer.showView(String(number));
  };
  const control = stepper("sequence", count, open);
  return open;
}
