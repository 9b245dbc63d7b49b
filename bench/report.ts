/** One line of the report. */
export interface Figure {
  readonly measure: string;
  readonly value: number;
  /** Such as `ms`, or `x` for a ratio. */
  readonly unit: string;
  readonly atLeast?: number;
  readonly atMost?: number;
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

export function format(value: number): string {
  return value.toLocaleString('en', { maximumSignificantDigits: 3 });
}

/** Markdown, so that it can go into the docs as printed. */
export function table([head = [], ...body]: readonly (readonly string[])[]): string {
  const widths = head.map((_, at) => Math.max(...[head, ...body].map((row) => row[at]?.length ?? 0)));
  return [head, widths.map((width) => '-'.repeat(width)), ...body]
    .map((row) => `| ${widths.map((width, at) => (row[at] ?? '').padEnd(width)).join(' | ')} |`)
    .join('\n');
}

export function figureCells({ measure, value, unit, atLeast, atMost }: Figure): string[] {
  const withUnit = (number: number): string => `${format(number)}${unit === 'x' ? '' : ' '}${unit}`;
  const cells = [measure, withUnit(value)];
  const verdict = (met: boolean): string => (met ? 'met' : 'MISSED');
  if (atLeast !== undefined) cells.push(`≥ ${withUnit(atLeast)}`, verdict(value >= atLeast));
  if (atMost !== undefined) cells.push(`≤ ${withUnit(atMost)}`, verdict(value <= atMost));
  return cells;
}
