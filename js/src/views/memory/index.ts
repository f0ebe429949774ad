import { button, h, makePressable, shadow } from "../common/dom.ts";
import type { Child, Session } from "../session.ts";
import { type Key, makeSortable } from "../table/sortable.ts";
import { linkTree, numberIn } from "../table/tree.ts";
import { showHistory } from "./history.ts";
import { keepFolds, refreshTools } from "./refresh.ts";

export interface MemoryInfo {
  kind: "memory";
  /** Row numbers hold only within one generation of the card. */
  generation: number;
  /** For each table of the card, the sort keys of each row. */
  tables: Key[][][];
  refreshable: boolean;
  openable: boolean;
  /** For each device, what its buttons do. */
  actions: string[][];
  /** The traced device that is shown, if any. */
  trace: number | null;
}

export function showMemory(session: Session, info: MemoryInfo): void {
  const { card } = session;
  const all = (selector: string) => [...card.querySelectorAll<HTMLElement>(selector)];
  const open = tensorSlot(session, info);
  all(".nbt-table").forEach((table, number) => {
    makeSortable(table, info.tables[number] ?? [], session.choices, `sort ${number}`);
    if (info.openable) linkTree(session, table, open, { generation: [info.generation] });
  });
  keepFolds(session);
  const nameInFull = ({ target }: Event) => {
    const cell = target as HTMLElement;
    if (cell.style.textOverflow && cell.scrollWidth > cell.clientWidth)
      cell.title = cell.textContent;
  };
  card.addEventListener("pointerover", nameInFull, { signal: session.signal });
  for (const rank of all("[class^=nbt-rank-]")) {
    const choose = () => session.reopen("choose", { device: [numberIn(rank, "rank")] });
    makePressable(rank, "show this one", choose);
  }
  if (info.trace !== null) void showHistory(session, info.trace);
  if (!info.refreshable) return;

  all(".nbt-head").forEach((heading, device) => {
    const actions = (info.actions[device] ?? []).map((action) =>
      button(action, action, () => session.reopen("act", { action, device: [device] })),
    );
    const tools = h(
      "span",
      { class: "tools" },
      ...actions,
      ...(device ? [] : refreshTools(session)),
    );
    heading.append(shadow(h("span", { style: "margin-left:auto" }), tools));
  });
  for (const cell of all("[class^=nbt-release-]")) {
    const node = [info.generation, numberIn(cell, "release")];
    const release = button("release", "release", () => session.reopen("release", { node }));
    // The row itself opens on a click.
    release.addEventListener("click", (event) => event.stopPropagation());
    shadow(cell, release);
  }
}

/** The place under the card where a clicked tensor opens. */
function tensorSlot(session: Session, { generation }: MemoryInfo): (node: number) => void {
  const slot = h("div", { class: "nbt-opened", style: "margin-top:6px" });
  let child: Child | undefined;
  const close = () => {
    child?.stop();
    slot.remove();
  };
  return (node) => {
    close();
    const body = h("div");
    slot.replaceChildren(shadow(h("div"), button("close", "close", close)), body);
    session.card.append(slot);
    child = session.child(body, `${generation}-${node}`);
  };
}
