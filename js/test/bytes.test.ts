import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { formatBytes } from "../src/views/memory/bytes.ts";

test("sizes read as they do in Python", () => {
  const file = new URL("bytes.json", import.meta.url);
  const cases: Record<string, string> = JSON.parse(readFileSync(file, "utf8"));
  for (const [count, text] of Object.entries(cases)) assert.equal(formatBytes(Number(count)), text);
});
