import { fileURLToPath } from 'node:url';

/**
 * The three files that `npm run build:web` makes of a page, by URL path. The script and the styles are
 * beside the page's own path, so that relative links still work behind a proxy that adds a prefix.
 */
export function builtPages(path: string, name: string): Record<string, string> {
  const file = (extension: string): string =>
    fileURLToPath(new URL(`../../dist/web/${name}.${extension}`, import.meta.url));
  return { [path]: file('html'), [`/${name}.js`]: file('js'), [`/${name}.css`]: file('css') };
}

export const PLAYGROUND_PAGES = builtPages('/graphql', 'playground');
