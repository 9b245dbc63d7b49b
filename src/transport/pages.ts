import { once } from 'node:events';
import { createReadStream, statSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { extname, join } from 'node:path';
import { unescape as percentDecode } from 'node:querystring';
import { pipeline } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { respondJson, respondNotFound, startResponse } from './respond.ts';

/** A file; a folder of files; or a function that gives JSON, and undefined for "not found". */
export type Page = string | ((request: IncomingMessage) => Promise<unknown>);

export type PageRoute = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

/** A folder may hold SQL, schemas and settings too, so only these kinds of file are served from one. */
const CONTENT_TYPES = new Map([
  ['.html', 'text/html; charset=utf-8'],
  ['.js', 'text/javascript; charset=utf-8'],
  ['.mjs', 'text/javascript; charset=utf-8'],
  ['.css', 'text/css; charset=utf-8'],
  ['.svg', 'image/svg+xml'],
  ['.png', 'image/png'],
  ['.jpg', 'image/jpeg'],
  ['.webp', 'image/webp'],
  ['.ico', 'image/x-icon'],
  ['.woff2', 'font/woff2'],
]);

/** One of the files that `npm run build:web` makes. */
export function builtFile(name: string): string {
  return fileURLToPath(new URL(`../../dist/web/${name}`, import.meta.url));
}

/** A built page's script and styles are beside its own path, so that relative links work behind a proxy that adds a prefix. */
export function builtPages(path: string, name: string): Record<string, string> {
  const assets = [`${name}.js`, `${name}.css`].map((file) => [`/${file}`, builtFile(file)]);
  return { [path]: builtFile(`${name}.html`), ...Object.fromEntries(assets) };
}

/** Gives the way to find the route for a URL path. Files are looked for at each request, so they may come and change. */
export function createPages(pages: Readonly<Record<string, Page>>): (path: string) => PageRoute | undefined {
  const byPath = new Map(Object.entries(pages));
  const folders = [...byPath].filter(
    (entry): entry is [string, string] =>
      entry[0].endsWith('/') && typeof entry[1] === 'string' && kindOf(entry[1]) === 'folder',
  );
  for (const [path] of folders) byPath.delete(path);
  return (path) => {
    const page =
      byPath.get(path) ?? folders.map(([prefix, folder]) => fileIn(folder, prefix, path)).find(Boolean);
    if (page === undefined) return undefined;
    return typeof page === 'string' ? (_, response) => respondFile(response, page) : jsonRoute(page);
  };
}

function fileIn(folder: string, prefix: string, path: string): string | undefined {
  if (!path.startsWith(prefix)) return undefined;
  const names = percentDecode(path.replace(/\/$/, '/index.html').slice(prefix.length)).split(/[/\\]/);
  if (names.some((name) => /^\.|\0/.test(name))) return undefined;
  const file = join(folder, ...names);
  return CONTENT_TYPES.has(extname(file).toLowerCase()) && kindOf(file) === 'file' ? file : undefined;
}

function kindOf(path: string): 'file' | 'folder' | undefined {
  try {
    return statSync(path).isDirectory() ? 'folder' : 'file';
  } catch {
    return undefined;
  }
}

async function respondFile(response: ServerResponse, file: string): Promise<void> {
  if (kindOf(file) !== 'file') return respondNotFound(response);
  const content = createReadStream(file);
  await once(content, 'ready');
  const type = CONTENT_TYPES.get(extname(file).toLowerCase()) ?? 'application/octet-stream';
  // Streamed, so that a client that does not read holds no copy of it. A failure closes both ends.
  pipeline(content, startResponse(response, 200, type), () => {});
}

function jsonRoute(page: Exclude<Page, string>): PageRoute {
  return async (request, response) => {
    const json = await page(request);
    if (json === undefined) respondNotFound(response);
    else respondJson(response, 200, json);
  };
}
