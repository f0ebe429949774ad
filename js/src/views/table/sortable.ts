import { h, makePressable } from "../common/dom.ts";

export type Key = string | number;
type Order = { column: number; descending: boolean };

function compare(a: Key = "", b: Key = ""): number {
  if (typeof a === "number" && typeof b === "number") return a - b;
  return String(a).localeCompare(String(b), undefined, { numeric: true });
}

/** Sorts a card's table by a click on a title. The order is remembered in `choices`. */
export function makeSortable(
  table: HTMLElement,
  keys: Key[][],
  choices: Map<string, unknown>,
  choice: string,
): void {
  const titles = [...table.querySelectorAll<HTMLElement>(".nbt-sort")];
  const rows = [...table.querySelectorAll(".nbt-row")].map((row, at) => ({ row, keys: keys[at] }));
  const arrow = h("span", { "aria-hidden": "true" });
  const chosen = () => choices.get(choice) as Order | undefined;
  const apply = () => {
    const order = chosen();
    if (!order) return;
    const { column, descending } = order;
    rows.sort((a, b) => compare(a.keys?.[column], b.keys?.[column]) * (descending ? -1 : 1));
    table.append(...rows.map(({ row }) => row));
    arrow.textContent = descending ? " ▾" : " ▴";
    titles[column]?.append(arrow);
  };
  titles.forEach((title, column) => {
    makePressable(title, `sort by ${title.textContent}`, () => {
      const order = chosen();
      const numeric = typeof keys[0]?.[column] === "number";
      const descending = order?.column === column ? !order.descending : numeric;
      choices.set(choice, { column, descending });
      apply();
    });
  });
  apply();
}
