import assert from "node:assert/strict";
import { test } from "node:test";
import { Axis } from "../src/views/common/axis.ts";
import { latest } from "../src/views/common/latest.ts";

const long = () => new Axis(1_000_000, 3473, 576, 576, 64);

test("zooming keeps the value under the pointer there", () => {
  const axis = long();
  const before = axis.indexAt(200);
  for (let step = 0; step < 30; step++) axis.zoom(axis.scale * 2, 200);
  assert.equal(axis.scale, 64);
  assert.equal(axis.indexAt(200), before);
});

test("a fetched stretch covers what is in sight, at every zoom and at both edges", () => {
  const axis = long();
  for (let step = 0; step < 40; step++) {
    axis.zoom(axis.scale * 1.4, 300);
    for (const start of [-5, 123_456.7, 2e6]) {
      axis.moveTo(start);
      const have = axis.stretch(0.3);
      assert.ok(axis.isCoveredBy(have));
      assert.ok(have.start <= axis.indexAt(0) && axis.indexAt(axis.pixels - 1) < have.stop);
      assert.ok(have.stop <= axis.size && have.start % have.pool === 0);
      assert.ok((have.stop - have.start) / have.pool < 1000);
    }
  }
});

test("a narrow pane still shows the whole axis", () => {
  const axis = long();
  axis.setRoom(200);
  assert.equal(axis.pixels, 200);
  assert.ok(axis.atHome && axis.indexAt(200) >= 999_999);
});

test("calls made during a run collapse into one more run", async () => {
  let runs = 0;
  const pause = (ms: number) => new Promise<void>((resolve) => setTimeout(resolve, ms));
  const call = latest(async () => {
    runs++;
    await Promise.resolve();
  });
  for (let times = 0; times < 50; times++) call();
  await pause(0);
  assert.equal(runs, 2);
});
