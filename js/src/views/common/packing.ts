export function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

/** Undoes the kernel's `packed`: deflated bytes in base64. */
export async function unpack(text: string): Promise<ArrayBuffer> {
  const inflated = new Response(fromBase64(text)).body?.pipeThrough(
    new DecompressionStream("deflate"),
  );
  return new Response(inflated).arrayBuffer();
}
