import type { Mount, Mounted } from "../link.ts";
import { type Channel, DEAD } from "./channel.ts";

/** Brings to life every card in the page that carries `token`, once it is in sight. */
export function runHub(channel: Channel, token: string, mount: Mount, ended: AbortSignal): void {
  const welcomed = channel.greet();
  const seen = new WeakSet<Element>();
  // Weak, since nothing says when an output is gone: a moved cell leaves the page too.
  const mounts = new WeakMap<Element, Mounted>();
  const cards = new Set<WeakRef<Element>>();

  const sight = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        const view = /\bnbt-view-(\d+)/.exec(target.className)?.[1];
        if (!isIntersecting || !view || mounts.has(target)) continue;
        sight.unobserve(target);
        mounts.set(target, mount(target as HTMLElement, channel.link(view, welcomed)));
        for (const card of cards) if (!card.deref()) cards.delete(card);
        cards.add(new WeakRef(target));
      }
    },
    { rootMargin: "200px" },
  );

  const present = document.getElementsByClassName(token);
  const collect = () => {
    for (const card of present) {
      if (!seen.has(card)) sight.observe(card);
      seen.add(card);
    }
  };
  let scheduled = 0;
  const changes = new MutationObserver(() => {
    scheduled ||= window.setTimeout(() => {
      scheduled = 0;
      collect();
    }, 30);
  });
  changes.observe(document.body, { childList: true, subtree: true });
  collect();

  const stop = (note?: string) => {
    clearTimeout(scheduled);
    changes.disconnect();
    sight.disconnect();
    for (const reference of cards) {
      const card = reference.deref();
      if (card) mounts.get(card)?.stop(note);
    }
    cards.clear();
  };
  channel.dead.addEventListener("abort", () => stop(DEAD));
  ended.addEventListener("abort", () => stop());
}
