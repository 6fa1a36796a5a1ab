import { readFileSync } from "node:fs";
import { defineConfig, type Plugin } from "vite";

// `npm run dev` works against a server started with `hone serve`.
const server = "http://127.0.0.1:8080";

// Vite lists the licences of scripts only.
const fontLicences: Plugin = {
  name: "font-licences",
  generateBundle() {
    const texts = ["inter", "jetbrains-mono"].map((font) =>
      readFileSync(`node_modules/@fontsource-variable/${font}/LICENSE`, "utf8"),
    );
    this.emitFile({ type: "asset", fileName: "font-licences.txt", source: texts.join("\n\n") });
  },
};

// KaTeX has each font in three formats, and every browser takes the first.
const onlyWoff2: Plugin = {
  name: "only-woff2",
  enforce: "pre",
  transform: (code, id) =>
    id.endsWith("katex.min.css") ? code.replace(/,url\([^)]+\.(woff|ttf)\) format\("\w+"\)/g, "") : undefined,
};

export default defineConfig({
  plugins: [fontLicences, onlyWoff2],
  build: {
    assetsInlineLimit: 0, // the page's policy allows no data: addresses
    license: { fileName: "licences.txt" },
    reportCompressedSize: false,
  },
  server: { proxy: { "^/(app|v1)/": { target: server, changeOrigin: false } } },
});
