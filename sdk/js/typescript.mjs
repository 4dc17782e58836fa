// `berth plugin build` runs this in a plugin's folder, as `node typescript.mjs COMPILER OUT`.
// It checks the types of plugin.ts, and writes a JavaScript project to OUT.

import fs from "node:fs";
import { SourceMap, createRequire } from "node:module";
import path from "node:path";
import process from "node:process";

const [compiler, out] = process.argv.slice(2);
const ts = createRequire(import.meta.url)(compiler);
const program = ts.createProgram(["plugin.ts"], {
  strict: true,
  target: ts.ScriptTarget.ES2022,
  module: ts.ModuleKind.ES2022,
  moduleResolution: ts.ModuleResolutionKind.Bundler,
  lib: ["lib.es2022.d.ts", "lib.webworker.d.ts"],
  types: [],
  skipLibCheck: true,
  rewriteRelativeImportExtensions: true,
  sourceMap: true,
  rootDir: ".",
  outDir: out,
});

const errors = ts.getPreEmitDiagnostics(program);
if (errors.length > 0) {
  process.stderr.write(ts.formatDiagnostics(errors, ts.createCompilerHost({})));
  process.exit(1);
}

// The SDK, the author's plain JavaScript and any packages come along as they are.
fs.cpSync(".", out, { recursive: true, filter: (file) => !/^\.git$|\.wasm$/.test(path.basename(file)) });
const sourceLines = {};
for (const { sourceMap, inputSourceFileNames } of program.emit().sourceMaps ?? []) {
  const map = new SourceMap(sourceMap);
  const lines = sourceMap.mappings.split(";");
  const file = path.relative(".", inputSourceFileNames[0]).replace(/ts$/, "js");
  sourceLines[file] = lines.map((_, line) => map.findEntry(line, Infinity).originalLine + 1);
}
fs.writeFileSync(path.join(out, "berth/lines.js"), `export const sourceLines = ${JSON.stringify(sourceLines)};\n`);
