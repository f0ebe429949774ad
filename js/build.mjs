// Bundles the front end into the Python package. With --check, fails if that bundle is stale.
import { readFileSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";

const { outputFiles } = buildSync({
  entryPoints: { nbtensor: "src/index.ts", loader: "src/loader.ts" },
  outdir: "../src/nbtensor/static",
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  loader: { ".css": "text" },
  write: false,
});

for (const { path, text } of outputFiles) {
  if (!process.argv.includes("--check")) {
    writeFileSync(path, text);
  } else if (readFileSync(path, "utf8") !== text) {
    console.error("The committed bundle is stale. Run `python3 dev.py build`.");
    process.exit(1);
  }
}
