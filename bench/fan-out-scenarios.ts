import { compare, type Measured } from './fan-out.ts';
import type { Figure } from './report.ts';
import { FLOOR, LIVEHOUSE, MERCURIUS, YOGA, YOGA_TUNED } from './server.ts';
import type { Stage } from './stage.ts';
import type { Workload } from './viewers.ts';

function ratio(measure: string, value: number, target?: Pick<Figure, 'atLeast' | 'atMost'>): Figure {
  return { measure, value, unit: 'x', ...target };
}

function health({ healthMs }: Measured, when = ''): Figure {
  return { measure: `Slowest /health${when}`, value: healthMs, unit: 'ms', atMost: 100 };
}

function overFloor(ours: Measured, floor: Measured, when = '', atMost?: number): Figure {
  return ratio(`CPU per update${when}, over the floor`, ours.cpuMicros / floor.cpuMicros, { atMost });
}

async function againstPeers(
  stage: Stage,
  rows: Workload['rows'],
  target: { cpu: number; floor: number; sooner: number },
): Promise<Figure[]> {
  const { subscribers } = stage.options;
  const entries = [LIVEHOUSE, FLOOR, YOGA_TUNED, YOGA, MERCURIUS] as const;
  const [ours, floor, tuned, ...stock] = await compare(stage, { subscribers, rows }, entries);
  /** The lead over the best peer, over the best but tuned Yoga, and the most that the floor allows. */
  function leads(measure: string, cost: (measured: Measured) => number, atLeast: number): Figure[] {
    const bestStock = Math.min(...stock.map(cost));
    const best = Math.min(bestStock, cost(tuned));
    return [
      ratio(`${measure} than the best peer`, best / cost(ours), { atLeast }),
      ratio('… leaving out tuned Yoga', bestStock / cost(ours)),
      ratio("… the floor's own lead over the best peer", best / cost(floor)),
    ];
  }
  return [
    overFloor(ours, floor, '', target.floor),
    ...leads('Less CPU per update', ({ cpuMicros }) => cpuMicros, target.cpu),
    ...leads('Last subscriber sooner', ({ lastMs }) => lastMs, target.sooner),
    ...leads('More new subscribers a second', ({ joinsPerSecond }) => 1 / joinsPerSecond, 1.5),
    {
      measure: 'Memory per subscriber',
      value: Math.max(ours.residentKb, ours.heapKb),
      unit: 'KB',
      atMost: 30,
    },
    health(ours),
  ];
}

export function shared(stage: Stage): Promise<Figure[]> {
  return againstPeers(stage, 20, { cpu: 6, floor: 1.3, sooner: 4 });
}

export function own(stage: Stage): Promise<Figure[]> {
  return againstPeers(stage, 'own', { cpu: 2.5, floor: 1.4, sooner: 2 });
}

export async function transports(stage: Stage): Promise<Figure[]> {
  const [plain, tokens, sse, multipart, yoga] = await compare(
    stage,
    { subscribers: stage.options.subscribers, rows: 20 },
    [
      { name: 'WebSocket' },
      { name: 'WebSocket with tokens', withTokens: true },
      { name: 'SSE', transport: 'sse' },
      { name: 'Multipart', transport: 'multipart' },
      { ...YOGA_TUNED, name: 'Tuned Yoga, SSE', transport: 'sse' },
    ],
  );
  return [
    ratio('CPU per update, tokens over none', tokens.cpuMicros / plain.cpuMicros, { atMost: 1.1 }),
    ratio('CPU per update, SSE over WebSocket', sse.cpuMicros / plain.cpuMicros, { atMost: 1.5 }),
    ratio('CPU per update, multipart over WebSocket', multipart.cpuMicros / plain.cpuMicros, { atMost: 1.5 }),
    ratio('CPU per update on SSE, less than tuned Yoga', yoga.cpuMicros / sse.cpuMicros),
    health(sse, ' on SSE'),
  ];
}

export async function redis(stage: Stage): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const rows of [20, 'own'] as const) {
    const [joined, alone] = await compare(stage, { subscribers: stage.options.subscribers, rows }, [
      { name: 'With Redis' },
      { name: 'Without Redis', withoutRedis: true },
    ]);
    const kind = rows === 'own' ? 'own row' : 'shared';
    figures.push(
      ratio(`CPU per update, ${kind}, with over without`, joined.cpuMicros / alone.cpuMicros, {
        atMost: 1.1,
      }),
      ratio(`Last subscriber, ${kind}, with over without`, joined.lastMs / alone.lastMs, { atMost: 1.1 }),
    );
  }
  return figures;
}

export async function crowd(stage: Stage): Promise<Figure[]> {
  const workload = { subscribers: stage.options.subscribers * 3, rows: 'own', periodMs: 1000 } as const;
  const [ours, floor] = await compare(stage, workload, [LIVEHOUSE, FLOOR]);
  return [
    { measure: 'CPU, of one core', value: (ours.cpuMicros * workload.subscribers) / 10_000, unit: '%' },
    overFloor(ours, floor),
    health(ours),
  ];
}

export async function sizes(stage: Stage): Promise<Figure[]> {
  const { subscribers, scale } = stage.options;
  const [small, smallFloor] = await compare(stage, { subscribers, rows: 1 }, [LIVEHOUSE, FLOOR]);
  const [large, largeFloor] = await compare(stage, { subscribers: 20, rows: Math.ceil(50_000 * scale) }, [
    LIVEHOUSE,
    FLOOR,
  ]);
  return [
    overFloor(small, smallFloor, ' of one row'),
    overFloor(large, largeFloor, ' of the large result'),
    health(large, ' with the large result'),
  ];
}

export async function selections(stage: Stage): Promise<Figure[]> {
  const [one, many] = await compare(stage, { subscribers: stage.options.subscribers, rows: 20 }, [
    { name: 'One selection' },
    { name: '200 selections', selections: 200 },
  ]);
  return [ratio('CPU per update, 200 selections over one', many.cpuMicros / one.cpuMicros), health(many)];
}
