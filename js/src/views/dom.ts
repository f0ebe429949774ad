import css from "./style.css";

type Child = Node | string;

/** An element. Strings become text, never markup. */
export function h<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  attributes: Record<string, string> = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function button(text: string, label: string, action: () => void): HTMLButtonElement {
  const element = h("button", { type: "button", "aria-label": label, title: label }, text);
  element.addEventListener("click", action);
  return element;
}

/** Makes part of the static card work as a button. */
export function makePressable(element: HTMLElement, title: string, action: () => void): void {
  Object.assign(element, { role: "button", tabIndex: 0, title });
  element.style.cursor = "pointer";
  element.dataset.lmSuppressShortcuts = "";
  element.addEventListener("click", action);
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    action();
  });
}

let sheet: CSSStyleSheet | undefined;

/** Gives `host` a shadow root with our styles, out of reach of the page's. */
export function shadow<T extends HTMLElement>(host: T, ...children: Child[]): T {
  if (!sheet) {
    sheet = new CSSStyleSheet();
    sheet.replaceSync(css);
  }
  const root = host.attachShadow({ mode: "open" });
  root.adoptedStyleSheets = [sheet];
  root.append(...children);
  // JupyterLab can't see a focused input inside a shadow root, and would take digits as commands.
  root.addEventListener("focusin", () => host.setAttribute("data-lm-suppress-shortcuts", ""));
  root.addEventListener("keydown", (event) => {
    if ((event as KeyboardEvent).key === "Escape") host.closest<HTMLElement>(".jp-Cell")?.focus();
  });
  return host;
}
