import type { Mount } from "../link.ts";
import { type Channel, DEAD } from "./channel.ts";

/** Shows one card in a widget's own element. Returns the clean-up. */
export function renderWidget(channel: Channel, el: HTMLElement, card: string, mount: Mount) {
  el.innerHTML = card;
  const root = el.firstElementChild as HTMLElement;
  // Outside an HTML output, nothing else gives the card the theme's text colour.
  root.style.color = "var(--jp-content-font-color1, inherit)";
  if (!root.classList.contains("nbt-can-live")) return undefined;
  const mounted = mount(root, channel.link(""));
  const removed = new AbortController();
  channel.dead.addEventListener("abort", () => mounted.stop(DEAD), { signal: removed.signal });
  return () => {
    removed.abort();
    mounted.stop();
  };
}
