import { button, h, shadow } from "./dom.ts";
import type { Session } from "./session.ts";
import { type Key, makeSortable } from "./sortable.ts";

export interface MemoryInfo {
  kind: "memory";
  /** For each table of the card, the sort keys of each row. */
  tables: Key[][][];
}

export function showMemory(session: Session, info: MemoryInfo): void {
  const refresh = button("refresh", "refresh", async () => {
    refresh.disabled = true;
    session.choices.set("refreshed", true);
    await session.reopen("refresh");
    refresh.disabled = false;
  });
  const tools = shadow(h("span", { style: "margin-left:auto" }), refresh);
  session.card.querySelector(".nbt-head")?.append(tools);
  if (session.choices.delete("refreshed")) refresh.focus({ preventScroll: true });
  session.card.querySelectorAll<HTMLElement>(".nbt-table").forEach((table, number) => {
    makeSortable(table, info.tables[number] ?? [], session.choices, `sort ${number}`);
  });
}
