/** One way in which a batch could give a value other rows than it would get alone. */
export interface Refusal {
  readonly message: string;
  readonly mend: string;
  /** The SQL keywords at fault, to find their line by. */
  readonly phrase?: string;
  /** Where in the SQL the fault is, if that is known exactly. */
  readonly offset?: number;
}

export type Refusals = ReturnType<typeof refusalsFor>;

export class Refused extends Error {
  constructor(readonly refusal: Refusal) {
    super(refusal.message);
  }
}

export function refuseIf(condition: unknown, refusal: Refusal): void {
  if (condition) throw new Refused(refusal);
}

/** The refusals for a batch of `column` values in `{parameter}`. */
export function refusalsFor(column: string, parameter: string) {
  const filter = `${column} IN {${parameter}:Array(…)}`;
  return {
    misplaced: {
      message: `{${parameter}} is used other than as a plain filter, so one value could change another's rows.`,
      mend: `Use it only as "WHERE ${filter}", with AND for more conditions: not under OR or NOT, in ON, in a scalar or IN subquery, or as an argument.`,
    },
    prewhere: {
      message: "PREWHERE comes before FINAL, so one value's row could replace another's only in a batch.",
      mend: `Write "WHERE ${filter}".`,
      phrase: 'PREWHERE',
    },
    otherColumn: {
      message: `{${parameter}} filters two columns that can differ.`,
      mend: 'Filter one column only, or join the tables on the two.',
    },
    notReturned: {
      message: `The column "${column}" is not the one that {${parameter}} filters, so rows would go to the wrong value.`,
      mend: `Select the filtered column itself, as "${column}", in every subquery on the way out.`,
    },
    ungrouped: {
      message: `An aggregate is not grouped by ${column}, so it would mix the rows of all values.`,
      mend: `Write "GROUP BY ${column}", with any other keys after it.`,
      phrase: 'GROUP BY',
    },
    totals: {
      message: 'TOTALS, ROLLUP, CUBE and GROUPING SETS make rows that span all values.',
      mend: `Use a window for a total: "sum(…) OVER (PARTITION BY ${column})".`,
      phrase: 'GROUP BY',
    },
    window: {
      message: `A window is not partitioned by ${column}, so it would see the rows of all values.`,
      mend: `Write "OVER (PARTITION BY ${column} …)".`,
      phrase: 'OVER',
    },
    neighbours: (name: string) => ({
      message: `${name}() is not known to read only its own row, and a neighbouring row may be another value's.`,
      mend: `Use a window function with "OVER (PARTITION BY ${column} …)".`,
      phrase: name.toUpperCase(),
    }),
    fill: {
      message: `WITH FILL does not come after ${column} in ORDER BY, so it would make rows for no value.`,
      mend: `Write "ORDER BY ${column}, … WITH FILL".`,
      phrase: 'WITH FILL',
    },
    interpolate: {
      message: "INTERPOLATE with FILL FROM would start each value's rows with the last row of another.",
      mend: `Drop FROM or INTERPOLATE, or carry values on with a window "OVER (PARTITION BY ${column} …)".`,
      phrase: 'INTERPOLATE',
    },
    limitBy: {
      message: `LIMIT BY or DISTINCT ON leaves out ${column}, so values would compete for rows.`,
      mend: `Add the column: "LIMIT … BY ${column}, …".`,
      phrase: 'LIMIT',
    },
    limit: (count: string) => ({
      message: 'A plain LIMIT or OFFSET would count the rows of all values together.',
      mend: `Write "LIMIT ${count} BY ${column}".`,
      phrase: 'LIMIT',
    }),
    sample: {
      message: 'SAMPLE with a row count would take a smaller share the more values there are.',
      mend: 'Give a fraction, such as "SAMPLE 0.1".',
      phrase: 'SAMPLE',
    },
    setting: (name: string) => ({
      message: `The setting ${name} is not known to leave each value's rows as they are.`,
      mend: 'Remove it.',
      phrase: name.toUpperCase(),
    }),
    unknown: (what: string) => ({
      message: `Part of the SQL cannot be checked, so values might not stay apart: ${what}.`,
      mend: 'Write that part in another way, or do not batch this field.',
    }),
    source: (name: string) => ({
      message: `What ${name} does with a filter cannot be seen, so values might not stay apart.`,
      mend: 'Read a table that stores its rows. Behind a Distributed table, it must exist on this server too.',
    }),
    recursive: {
      message: `WITH RECURSIVE reads {${parameter}}, so one value's rows could be built from another's.`,
      mend: `Take the filter out of the recursive query, and put "${filter}" in the outer WHERE.`,
      phrase: 'RECURSIVE',
    },
    join: {
      message: "This join could pair, keep or drop rows on account of another value's.",
      mend: `Use an INNER or LEFT JOIN with ${column} in its ON or USING, and put "${filter}" in the outer WHERE.`,
      phrase: 'JOIN',
    },
    anyJoin: {
      message: "An inner ANY JOIN keeps one row for each key, which may be another value's.",
      mend: 'Write ANY LEFT JOIN, SEMI LEFT JOIN or a plain JOIN.',
      phrase: 'ANY',
    },
    union: {
      message: `Not every part of the UNION, INTERSECT or EXCEPT is filtered by {${parameter}} on the same column.`,
      mend: `Put "WHERE ${filter}" in each part, or only once around them all.`,
      phrase: 'UNION',
    },
  } satisfies Record<string, Refusal | ((detail: string) => Refusal)>;
}
