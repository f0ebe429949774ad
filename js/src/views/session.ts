/** What a view of any kind gets: its card, and a way to ask the kernel. */
export interface Session {
  card: HTMLElement;
  /** Aborted when the card goes back to being static, or is built anew. */
  signal: AbortSignal;
  /** Choices that last when the view is built anew. */
  choices: Map<string, unknown>;
  /** Resolves to undefined on failure, which has then been said in the card. */
  ask<T>(method: string, params?: object): Promise<T | undefined>;
  /** Builds the view anew from the kernel's answer to `method`. */
  reopen(method?: string): Promise<void>;
}
