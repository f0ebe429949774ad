import { linkSections, sequenceSlot } from "./children.ts";
import { finisher } from "./controls.ts";
import { h, makePressable, shadow } from "./dom.ts";
import { type PictureInfo, showPicture } from "./picture.ts";
import type { Place, Session } from "./session.ts";
import { linkTree } from "./tree.ts";

export interface TensorInfo {
  kind: "tensor";
  picture: PictureInfo | null;
  sequences: number;
  findings: (Place | null)[];
  unfinished: boolean;
}

/** Returns the way to go to a place in it. */
export function showTensor(session: Session, info: TensorInfo): (place: Place) => void {
  const { card } = session;
  const heading = card.firstElementChild as HTMLElement;
  const pane = info.picture && showPicture(session, info.picture);
  const sections = linkSections(session);
  const openSequence = info.sequences ? sequenceSlot(session, info.sequences) : undefined;
  const tree = card.querySelector<HTMLElement>(".nbt-tree");
  if (tree && openSequence) linkTree(session, tree, openSequence);

  const goTo = ({ children: [key, ...children], index }: Place) => {
    if (key === undefined) pane?.jumpTo(index);
    else if (/^\d+$/.test(key)) openSequence?.(Number(key)).goTo({ children, index });
    else sections.get(key)?.().goTo({ children, index });
  };
  heading.querySelectorAll<HTMLElement>(".nbt-finding").forEach((finding, number) => {
    const place = info.findings[number];
    if (place) makePressable(finding, "jump to it", () => goTo(place));
  });
  if (info.unfinished) heading.append(shadow(h("span"), finisher(session)));
  return goTo;
}
