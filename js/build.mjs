// Bundles the front end into the Python package. With --check, fails if that bundle is stale.
import { readFileSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";

const target = "../src/nbtensor/static/nbtensor.js";
const [bundle] = buildSync({
  entryPoints: ["src/index.ts"],
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  loader: { ".css": "text" },
  write: false,
}).outputFiles;

if (!process.argv.includes("--check")) {
  writeFileSync(target, bundle.text);
} else if (readFileSync(target, "utf8") !== bundle.text) {
  console.error("The committed bundle is stale. Run `python3 dev.py build`.");
  process.exit(1);
}
