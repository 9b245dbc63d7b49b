import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Kind } from 'graphql';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { PRELUDE } from '../src/catalog/directives.ts';
import { flagOf, SETTINGS, variableOf } from '../src/settings.ts';
import { splitStatements } from '../src/sql/statements.ts';
import { startClickHouse } from './support/clickhouse.ts';
import { runCommand } from './support/command.ts';
import { schemaFolder } from './support/gateway.ts';

const ROOT = join(import.meta.dirname, '..');
const PAGES = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs')).flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : [])),
];
const read = (page: string) => readFileSync(join(ROOT, page), 'utf8');
const blocksOf = (page: string, language: string) =>
  [...read(page).matchAll(new RegExp(`^ *\`\`\`${language}\n(.*?)\`\`\``, 'gms'))].map(([, text]) => text);
const WITH_VIEWS = PAGES.filter((page) =>
  blocksOf(page, 'graphql').some((sdl) => /@(live|feed|lookup|insert)\(/.test(sdl)),
);

let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
beforeAll(async () => {
  clickhouse = await startClickHouse();
});
afterAll(() => clickhouse.stop());

test.each(WITH_VIEWS)('the schema in %s passes check', async (page) => {
  for (const table of (await clickhouse.sql('SHOW TABLES')).split('\n').filter(Boolean)) {
    await clickhouse.sql(`DROP TABLE IF EXISTS \`${table}\` SETTINGS check_table_dependencies = 0`);
  }
  const tables = blocksOf(page, 'sql').filter((sql) => sql.trimStart().startsWith('CREATE'));
  for (const { sql } of tables.flatMap(splitStatements)) await clickhouse.sql(sql);
  const folder = schemaFolder(blocksOf(page, 'graphql').join('\n'));
  onTestFinished(folder.remove);
  const { code, stderr } = await runCommand(['check', '--schema', folder.path], {
    env: { CLICKHOUSE_URL: clickhouse.url },
  });
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
});

test('the reference has every setting with its default, and every directive with its arguments', () => {
  const reference = read('docs/reference.md');
  const settings = Object.entries(SETTINGS).map(([name, { def }]) => {
    const value = String(def.defaultValue ?? '');
    return `| \`${variableOf(name)}\` | \`${flagOf(name)}\` | ${value ? `\`${value}\`` : 'none'} |`;
  });
  const names = PRELUDE.definitions.flatMap((node) =>
    node.kind === Kind.DIRECTIVE_DEFINITION
      ? [`@${node.name.value}`, ...node.arguments.map(({ name }) => name.value)]
      : node.name.value,
  );
  expect(
    [...settings, ...names.map((name) => `\`${name}\``)].filter((text) => !reference.includes(text)),
  ).toEqual([]);
});

test('every link leads to a file and a heading that exist, and the README lists every page', () => {
  const anchorsOf = (page: string) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = PAGES.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor))
        ? []
        : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
  expect(PAGES.slice(1).filter((page) => !read('README.md').includes(`(${page})`))).toEqual([]);
});
