import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { parse, print } from 'graphql';
import { expect, test } from 'vitest';
import { textOf } from '../../src/client/document.ts';

test.each([
  '{ a }',
  'subscription S($a: [Int!]! = [1, -2] @d, $b: In = {x: {y: null}, z: [], o: {}}) @live { f(a: $a, b: $b) { g } }',
  'subscription { x: f(s: "a\\"\\n\\u00e9 店", e: "", t: true, f: false, n: 0, r: 1.5e3, k: UP) @skip(if: false) { ...F @d ... on T { a } ... @include(if: $i) { b } } } fragment F on T @d { c }',
  'query ($z: Int = 0, $f: Boolean = false, $n: Int = null) { f(s: """\n  two\n  "lines"\n""") }',
])('a parsed document is sent as the text that it means: %s', (text) => {
  const plain = (source: string) =>
    print(
      JSON.parse(
        JSON.stringify(parse(source, { noLocation: true })).replaceAll('"block":true', '"block":false'),
      ),
    );
  expect(plain(textOf(parse(text)))).toBe(plain(text));
});

test("the stores and hooks take their types from Code Generator's documents", () => {
  const flags = [
    '--ignoreConfig',
    '--noEmit',
    '--strict',
    '--skipLibCheck',
    '--module',
    'nodenext',
    '--allowImportingTsExtensions',
  ];
  const tsc = join(import.meta.dirname, '../../node_modules/.bin/tsc');
  expect(execFileSync(tsc, [...flags, join(import.meta.dirname, 'typed.ts')], { encoding: 'utf8' })).toBe('');
});
