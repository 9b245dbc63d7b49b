import { Fragment, type ReactNode, useCallback, useState } from 'react';
import { readMetrics } from '../shared/metrics.ts';
import { figure, formatBytes } from './units.ts';
import { usePolling } from './use-gateway.ts';

/** What `livehouse check` says of a field, and what its queries have cost since the gateway started. */
export function Plan({ field, text }: { field: string; text: string | undefined }): ReactNode {
  const [cost, setCost] = useState<Record<string, string>>({});
  usePolling(
    useCallback(async () => {
      const sum = await readMetrics();
      const queries = sum('queries_total', field);
      const each = (name: string): number => sum(name, field) / (queries || 1);
      setCost({
        Queries: queries.toLocaleString('en'),
        'Refreshes skipped': sum('skipped_refreshes_total', field).toLocaleString('en'),
        'Time for each query': `${figure(1000 * each('query_seconds_sum'))} ms`,
        'Rows read for each': figure(each('read_rows_total')),
        'Bytes read for each': formatBytes(each('read_bytes_total')),
      });
      return true;
    }, [field]),
  );
  return (
    <>
      <dl>
        {Object.entries(cost).map(([name, value]) => (
          <Fragment key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </Fragment>
        ))}
      </dl>
      <pre className="wrapped">{text}</pre>
    </>
  );
}
