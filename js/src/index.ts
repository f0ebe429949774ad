import { Channel, type Model } from "./transports/channel.ts";
import { type Answer, savedLink } from "./transports/embedded.ts";
import { runHub } from "./transports/hub.ts";
import { renderWidget } from "./transports/widget.ts";
import { mount } from "./views/mount.ts";

/** The entry for a card that carries its own answers. */
export function embed(marker: string, answers: Answer[]): void {
  for (const card of document.getElementsByClassName(marker))
    mount(card as HTMLElement, savedLink(answers));
}

export default () => {
  let channel: Channel;
  return {
    initialize({ model }: { model: Model }) {
      const ended = new AbortController();
      channel = new Channel(model, ended.signal);
      if (model.get("_token")) runHub(channel, model.get("_token"), mount, ended.signal);
      return () => ended.abort();
    },
    render({ model, el }: { model: Model; el: HTMLElement }) {
      return renderWidget(channel, el, model, mount);
    },
  };
};
