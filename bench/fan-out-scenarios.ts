import { compare, type Measured } from './fan-out.ts';
import type { Figure } from './report.ts';
import { FLOOR, LIVEHOUSE, MERCURIUS, SECRET, type Server, YOGA, YOGA_TUNED } from './server.ts';
import type { Stage } from './stage.ts';
import type { Workload } from './viewers.ts';

function ratio(measure: string, value: number, target?: Pick<Figure, 'atLeast' | 'atMost'>): Figure {
  return { measure, value, unit: 'x', ...target };
}

function health({ healthMs }: Measured, when = ''): Figure {
  return { measure: `Slowest /health${when}`, value: healthMs, unit: 'ms', atMost: 100 };
}

function memory({ residentKb, heapKb }: Measured): Figure {
  return { measure: 'Memory per subscriber', value: Math.max(residentKb, heapKb), unit: 'KB', atMost: 30 };
}

function overFloor(ours: Measured, floor: Measured, when = '', atMost?: number): Figure {
  return ratio(`CPU per update${when}, over the floor`, ours.cpuMicros / floor.cpuMicros, { atMost });
}

async function againstPeers(
  stage: Stage,
  rows: Workload['rows'],
  target: { cpu?: number; floor: number },
): Promise<Figure[]> {
  const { subscribers } = stage.options;
  const entries = [LIVEHOUSE, FLOOR, YOGA_TUNED, YOGA, MERCURIUS] as const;
  const [ours, floor, tuned, ...stock] = await compare(stage, { subscribers, rows }, entries);
  /** The lead over the best peer, over the best but tuned Yoga, and the most that the floor allows. */
  function leads(measure: string, cost: (measured: Measured) => number, atLeast?: number): Figure[] {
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
    ...leads('Last subscriber sooner', ({ lastMs }) => lastMs),
    ...leads('More new subscribers a second', ({ joinsPerSecond }) => 1 / joinsPerSecond, 1.3),
    memory(ours),
    health(ours),
  ];
}

export function shared(stage: Stage): Promise<Figure[]> {
  return againstPeers(stage, 20, { floor: 1.3 });
}

export function own(stage: Stage): Promise<Figure[]> {
  return againstPeers(stage, 'own', { cpu: 2, floor: 1.25 });
}

export async function panels(stage: Stage): Promise<Figure[]> {
  const workload = { subscribers: stage.options.subscribers, rows: 5, panels: 'apart' } as const;
  const [views, together, board, peer, combined] = await compare(stage, workload, [
    { name: 'Livehouse, six views' },
    { name: 'Livehouse, six results that are ready together', panels: 'aliased' },
    { name: 'Livehouse, a board', panels: 'together' },
    { ...YOGA_TUNED, name: 'Tuned Yoga, six subscriptions' },
    { ...YOGA_TUNED, name: 'Tuned Yoga, one field', panels: 'together' },
  ]);
  return [
    ratio('Six views: less CPU than six subscriptions', peer.cpuMicros / views.cpuMicros),
    ratio('Ready together: less CPU than six subscriptions', peer.cpuMicros / together.cpuMicros, {
      atLeast: 10,
    }),
    ratio('A board: less CPU than six subscriptions', peer.cpuMicros / board.cpuMicros, { atLeast: 10 }),
    ratio('A board: less CPU than one field', combined.cpuMicros / board.cpuMicros),
  ];
}

export async function compression(stage: Stage): Promise<Figure[]> {
  const workload = { subscribers: Math.ceil(stage.options.subscribers * 0.4), rows: 120, compresses: true };
  const [ours, plain, peer] = await compare(stage, workload, [
    LIVEHOUSE,
    { name: 'Livehouse, not compressing', flags: ['--no-compression'] },
    { name: "Tuned Yoga, with ws's compression", peer: ['yoga', 'tuned', 'deflate'] },
    { ...YOGA_TUNED, name: 'Tuned Yoga, not compressing' },
  ]);
  return [
    ratio('Fewer bytes than plain', plain.bytes / ours.bytes, { atLeast: 5 }),
    ratio('Less CPU than the peer that compresses', peer.cpuMicros / ours.cpuMicros, { atLeast: 8 }),
    ratio('CPU for joining, over plain', ours.joinMicros / plain.joinMicros),
    memory(ours),
  ];
}

export async function tracing(stage: Stage): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const rows of [20, 'own'] as const) {
    const [on, off] = await compare(stage, { subscribers: stage.options.subscribers, rows }, [
      { name: 'With tracing', withTracing: true },
      { name: 'Without' },
    ]);
    const measure = `CPU per update, ${rows === 'own' ? 'own row' : 'shared'}, on over off`;
    figures.push(ratio(measure, on.cpuMicros / off.cpuMicros, { atMost: 1.05 }));
  }
  return figures;
}

export async function workers(stage: Stage): Promise<Figure[]> {
  const figures: Figure[] = [];
  async function inspect({ url }: Server): Promise<void> {
    const status = await fetch(`${url}/admin/status`, { headers: { authorization: `Bearer ${SECRET}` } });
    const { workers } = (await status.json()) as { workers: { connections: number }[] };
    const counts = workers.map(({ connections }) => connections);
    figures.push(ratio('Connections, most over fewest', Math.max(...counts) / Math.min(...counts)));
  }
  for (const rows of [20, 'own'] as const) {
    const [two, one] = await compare(stage, { subscribers: stage.options.subscribers, rows }, [
      { name: 'Two workers (memory: the parent alone)', flags: ['--workers', '2'], inspect },
      { name: 'One process' },
    ]);
    figures.push(
      ratio(
        `CPU per update, ${rows === 'own' ? 'own row' : 'shared'}, two over one`,
        two.cpuMicros / one.cpuMicros,
      ),
    );
  }
  return figures;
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
