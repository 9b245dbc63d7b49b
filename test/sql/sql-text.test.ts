import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { quoteIdentifier, quoteString, unquote } from '../../src/sql/quote.ts';
import { splitSettings, splitStatements, trimQuery } from '../../src/sql/statements.ts';
import { parameterOf, tokenize } from '../../src/sql/tokens.ts';

const texts = (sql: string) => tokenize(sql).map(({ text }) => text);

describe('tokens', () => {
  it('leaves out every form of comment', () => {
    const sql = 'a -- b\r\nc // d\ne # f\ng #! h\ni /* j /* nested */ k */ l';
    expect(texts(sql)).toEqual(['a', 'c', 'e', 'g', 'i', 'l']);
  });

  it.each([
    "'it''s -- {a:String};'",
    "'back\\\\'",
    "'\\' /*'",
    '`a``b;`',
    '"地区 ""x"""',
    "$$ it's; $$",
    '$tag$ $$ $tag$',
    "{ unit : Enum8('}' = 1) }",
    '1.5e-3',
    '1st_place',
  ])('keeps %s in one piece', (text) => {
    expect(texts(`${text} x`)).toEqual([text, 'x']);
  });

  it('tells a parameter from a map literal, and counts brackets', () => {
    const tokens = tokenize("f([{ids:Array(UInt8)}]) {'a':1}");
    expect(tokens.filter(({ kind }) => kind === 'parameter').map(parameterOf)).toEqual([
      { name: 'ids', type: 'Array(UInt8)' },
    ]);
    expect(tokens.map(({ depth }) => depth)).toEqual([0, 0, 1, 2, 1, 0, 0, 1, 1, 1, 0]);
  });

  it('reads back any quoted text as one token', async () => {
    const text = fc.string({ unit: fc.constantFrom(...'\'"`\\\n\r\t\0-/*$x4{}é中😀') });
    const property = fc.property(text, fc.constantFrom(quoteString, quoteIdentifier), (value, quote) => {
      expect(texts(quote(value)).map(unquote)).toEqual([value]);
    });
    await fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

describe('statements', () => {
  it('splits a script at the semicolons that count, with the line of each statement', () => {
    const script =
      "-- tables;\r\nCREATE TABLE a (s String DEFAULT ';');;\r\n\r\n/* ; */ DROP TABLE a\r\n-- end";
    expect(splitStatements(script)).toEqual([
      { sql: "CREATE TABLE a (s String DEFAULT ';')", line: 2 },
      { sql: 'DROP TABLE a', line: 4 },
    ]);
  });

  it.each([
    ['-- why\nSELECT 1; -- done\n', '-- why\nSELECT 1'],
    ['SELECT 1 format PrettyCompact ;;', 'SELECT 1'],
    ['SELECT 1 FORMAT JSON SETTINGS a = 1', 'SELECT 1 SETTINGS a = 1'],
    ['SELECT 1 SETTINGS a = 1 FORMAT JSON', 'SELECT 1 SETTINGS a = 1'],
    ['SELECT format FROM t ORDER BY format DESC', 'SELECT format FROM t ORDER BY format DESC'],
    ['SELECT a FROM format f', 'SELECT a FROM format f'],
    ['/* nothing */', ''],
  ])('trims %j', (sql, trimmed) => {
    expect(trimQuery(sql)).toBe(trimmed);
  });

  it('parts only the closing SETTINGS clause from a query', () => {
    expect(splitSettings('SELECT 1 settings a = 1, b = 2')).toEqual({
      query: 'SELECT 1',
      settings: 'settings a = 1, b = 2',
    });
    for (const sql of [
      'SELECT settings FROM t',
      'SELECT 1 + settings s, b FROM t',
      'FROM t ORDER BY settings DESC, b',
      'SELECT 1 SETTINGS a = 1 UNION ALL SELECT 2',
    ]) {
      expect(splitSettings(sql)).toEqual({ query: sql, settings: '' });
    }
  });
});
