import type { TableInfo } from "../../messages.ts";
import { finisher } from "../common/controls.ts";
import { button, copyText, h, shadow } from "../common/dom.ts";
import { latest } from "../common/latest.ts";
import { linkTree } from "../common/tree.ts";
import type { Child, Session } from "../session.ts";
import { linkRemarksAndBars } from "./bars.ts";
import { searchSaved } from "./saved.ts";
import { linkTitles } from "./sortable.ts";

const FEWEST_TO_FILTER = 7;

/** Sorts, filters and opens rows. The kernel does that work, unless the page was saved with them. */
export function showTable(session: Session, info: TableInfo): void {
  const { card } = session;
  const [heading, listing] = [card.firstElementChild, card.querySelector(".nbt-listing")];
  let body = listing?.querySelector<HTMLElement>(".nbt-rows");
  if (!heading || !listing || !body) return;
  const usual = body.innerHTML;
  const opener = rowOpener(session, !info.saved);
  linkTree(session, body, opener.open);
  linkRemarksAndBars(card, info.bars, opener.open);

  const query = { words: "", column: null as number | null, descending: false };
  const search = latest(async () => {
    const found = info.saved
      ? searchSaved(info.saved, query, usual)
      : await session.ask("search", { ...query });
    if (found === undefined || session.signal.aborted) return;
    opener.close();
    const fresh = h("div", { class: "nbt-rows" });
    fresh.innerHTML = found;
    body?.replaceWith(fresh);
    body = fresh;
    linkTree(session, fresh, opener.open);
  });

  linkTitles(listing, query, search);
  if (info.rows >= FEWEST_TO_FILTER) {
    const filter = h("input", { class: "slices", "aria-label": "filter", placeholder: "filter" });
    Object.assign(filter, { size: 12, spellcheck: false });
    filter.addEventListener("input", () => {
      query.words = filter.value;
      search();
    });
    heading.append(shadow(h("span"), filter));
  }
  if (info.unfinished) heading.append(shadow(h("span"), finisher(session)));
}

/** One row at a time opens into its full view, right under it. */
function rowOpener(session: Session, hasKernel: boolean) {
  let shown: { number: number; child: Child; slot: HTMLElement } | undefined;
  const close = () => {
    shown?.child.stop();
    shown?.slot.remove();
    shown = undefined;
  };
  const open = async (number: number, row: HTMLElement) => {
    const again = shown?.number === number;
    close();
    if (again) return;
    const [view, tools] = [h("div"), h("div", { class: "row" }, button("close", "close", close))];
    const slot = h("div", { class: "nbt-opened" }, view, shadow(h("div"), tools));
    slot.style.cssText =
      "margin:2px 0 8px;padding:4px 10px 6px;border:1px solid rgba(128,128,128,.3);border-radius:6px";
    // A row that lists its values opens by its name alone.
    (row.parentElement?.style.display === "grid" ? row.parentElement : row).after(slot);
    shown = { number, slot, child: session.child(view, String(number)) };
    const code = hasKernel && (await session.ask("code", { row: number, generation: null }));
    if (!code) return;
    const said = h("span", { class: "small muted", role: "status" });
    const copy = button("copy", "copy the path as Python", async () => {
      said.textContent = (await copyText(code)) ? "copied" : "not copied: select it";
    });
    tools.append(h("span", { class: "tools" }, h("code", {}, code), copy), said);
  };
  return { open, close };
}
