import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));
const outdir = join(root, 'dist/web');

const { metafile } = await build({
  absWorkingDir: root,
  entryPoints: [
    { in: 'web/dashboard/index.html', out: 'dashboard' },
    { in: 'web/dashboard/main.ts', out: 'dashboard' },
    { in: 'web/playground/index.html', out: 'playground' },
    { in: 'web/playground/main.tsx', out: 'playground' },
    { in: 'web/shared/livehouse.ts', out: 'livehouse' },
  ],
  outdir,
  loader: { '.html': 'copy' },
  bundle: true,
  format: 'esm',
  target: 'es2022',
  minify: true,
  metafile: true,
});

// The bundles carry other people's code, so their licences travel with them.
const bundled = new Set(
  Object.keys(metafile.inputs).flatMap((file) => file.match(/.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []),
);
let notices = '';
for (const folder of [...bundled].sort()) {
  const read = (file: string): Promise<string> => readFile(join(root, folder, file), 'utf8');
  const { name, version, license } = JSON.parse(await read('package.json'));
  const text = (await readdir(join(root, folder))).find((file) => /^licen[cs]e/i.test(file));
  notices += `# ${name} ${version} (${license})\n\n${text ? await read(text) : ''}\n\n`;
}
await writeFile(join(outdir, 'licenses.txt'), notices);
