import {
  BarController,
  BarElement,
  CategoryScale,
  Chart,
  LinearScale,
  LineController,
  LineElement,
  PointElement,
  Tooltip,
} from 'chart.js';
import { type ReactNode, useEffect, useRef, useState } from 'react';
import { isNumeric, isTime, type Table } from './tables.ts';

Chart.register(
  BarController,
  BarElement,
  CategoryScale,
  LinearScale,
  LineController,
  LineElement,
  PointElement,
  Tooltip,
);

const COLOUR = '#3467d6';
const isId = (column: string): boolean => /(^|\.)id$|Id$/.test(column);

/** One numeric column of a table: as a line if the table has times, and otherwise as bars. */
export function TableChart({ table: { columns, rows } }: { table: Table }): ReactNode {
  const [chosen, choose] = useState<string>();
  const having = (test: (value: unknown) => boolean): string[] =>
    columns.filter(
      (column) =>
        rows.some((row) => test(row[column])) &&
        rows.every((row) => row[column] == null || test(row[column])),
    );
  const numeric = having(isNumeric);
  const y =
    numeric.find((column) => column === chosen) ?? numeric.find((column) => !isId(column)) ?? numeric[0];
  if (y === undefined) return <p className="hint">There are no numbers to draw.</p>;

  const [time] = having(isTime);
  const x =
    time ??
    having((value) => typeof value === 'string' && !isNumeric(value))[0] ??
    columns.find((column) => column !== y);
  const points = rows.map((row, at) => ({
    x: String(x ? row[x] : at + 1),
    y: row[y] == null ? null : Number(row[y]),
  }));
  if (time) points.sort((a, b) => a.x.localeCompare(b.x));
  return (
    <figure>
      <figcaption>
        <select aria-label="Column to draw" value={y} onChange={({ target }) => choose(target.value)}>
          {numeric.map((column) => (
            <option key={column}>{column}</option>
          ))}
        </select>
        {x && ` by ${x}`}
      </figcaption>
      <Canvas key={time} type={time ? 'line' : 'bar'} points={points} />
    </figure>
  );
}

function Canvas({
  type,
  points,
}: {
  type: 'line' | 'bar';
  points: { x: string; y: number | null }[];
}): ReactNode {
  const canvas = useRef<HTMLCanvasElement>(null);
  const chart = useRef<Chart>(null);
  useEffect(() => {
    const scales = { x: { ticks: { maxRotation: 0, maxTicksLimit: 8 } } };
    const options = { animation: false as const, maintainAspectRatio: false, scales };
    chart.current = new Chart(canvas.current as HTMLCanvasElement, { type, data: { datasets: [] }, options });
    return () => chart.current?.destroy();
  }, [type]);
  useEffect(() => {
    if (!chart.current) return;
    // Times within one day need no date.
    const days = new Set(points.map(({ x }) => x.slice(0, 11)));
    const labels = points.map(({ x }) => (type === 'line' && days.size === 1 ? x.slice(11, 19) || x : x));
    const data = points.map(({ y }) => y);
    chart.current.data = { labels, datasets: [{ data, backgroundColor: COLOUR, borderColor: COLOUR }] };
    chart.current.update();
  });
  return (
    <div className="chart">
      <canvas ref={canvas} role="img" aria-label="The result as a chart" />
    </div>
  );
}
