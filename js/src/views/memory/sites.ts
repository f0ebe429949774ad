import { button, h } from "../common/dom.ts";
import { formatBytes } from "./bytes.ts";
import { nameOf } from "./timeline.ts";
import type { Total, Trace } from "./trace.ts";

const FIRST_ROWS = 6;
const MOST_STACKS = 5;

/** What is live at a moment, by call site. A site opens into its stacks. */
export function siteTable(trace: Trace, moment: number, rows = FIRST_ROWS): HTMLElement {
  const totals = trace.totals(moment);
  const heading = `live at ${nameOf(trace, moment)}: ${formatBytes(trace.live[moment] ?? 0)}`;
  const titles = h(
    "div",
    { class: "site titles" },
    h("span", { class: "muted" }, heading),
    ...["count", "bytes"].map((title) => h("span", { class: "muted number" }, title)),
  );
  const largest = totals[0]?.bytes || 1;
  const shown = totals.slice(0, rows).map((total) => siteRow(trace, moment, total, largest));
  const table = h("div", {}, titles, ...shown);
  const rest = totals.slice(rows);
  if (rest.length) {
    const bytes = formatBytes(rest.reduce((sum, each) => sum + each.bytes, 0));
    const more = () => table.replaceWith(siteTable(trace, moment, rows * 4));
    table.append(button(`${rest.length} more, ${bytes}`, "show more call sites", more));
  }
  return table;
}

function siteRow(trace: Trace, moment: number, total: Total, largest: number): HTMLElement {
  const [place = "", source = ""] = trace.info.sites[total.key] ?? [];
  const meter = h("div", { class: "meter" });
  meter.style.width = `${Math.max(1, (100 * total.bytes) / largest)}%`;
  meter.style.background = trace.info.colours[trace.colourOf(total.key)] ?? "";
  const summary = h(
    "summary",
    { class: "site" },
    h("span", {}, h("code", {}, place), h("span", { class: "muted" }, source)),
    h("span", { class: "muted number" }, total.count.toLocaleString("en")),
    h("span", { class: "number" }, formatBytes(total.bytes)),
    meter,
  );
  const row = h("details", {}, summary);
  const fill = () => {
    const stacks = trace.totals(moment, total.key);
    const hidden = stacks.length - MOST_STACKS;
    row.append(...stacks.slice(0, MOST_STACKS).map((each) => stackOf(trace, each)));
    if (hidden > 0) row.append(h("div", { class: "stack muted" }, `… ${hidden} smaller stacks`));
  };
  row.addEventListener("toggle", fill, { once: true });
  return row;
}

function stackOf({ info }: Trace, { key, bytes, count }: Total): HTMLElement {
  const frames = (info.stacks[key] ?? []).map((number) => {
    const [place = "", source = "", file = "", isUsers] = info.frames[number] ?? [];
    const text = [h("code", {}, place), " ", h("span", { class: "muted" }, source)];
    return h("div", { class: isUsers ? "" : "muted", title: file }, ...text);
  });
  const none = frames.length ? "" : ", with no frames recorded";
  return h(
    "div",
    { class: "stack" },
    h("b", {}, `${formatBytes(bytes)} in ${count}${none}`),
    ...frames,
  );
}
