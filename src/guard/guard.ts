import { setMaxListeners } from 'node:events';
import type { QueryError } from '../clickhouse/database.ts';
import { cancelled, isFault } from '../clickhouse/failures.ts';
import { databaseOver, type Request } from '../clickhouse/request.ts';
import { OperatorError } from '../errors.ts';
import type { Services } from '../services.ts';
import { endSpan, traceparentOf } from '../tracing.ts';
import { type GuardStatus, registerMetrics, stateOf } from './metrics.ts';
import type { OpenSession, Purpose, Session } from './session.ts';
import type { SharedCap } from './shared-cap.ts';
import { Upstream } from './upstream.ts';
import { ViewBreakers } from './view-breakers.ts';

export interface Guard {
  readonly open: OpenSession;
  status(): GuardStatus;
  /** Refuses what is queued and kills what is running. */
  close(): Promise<void>;
}

/** What a session's statements have in common, and what they add up to. */
interface Job extends Purpose {
  background?: boolean;
  startedAtMs?: number;
  busyMs: number;
  /** Statements that overlap count towards `busyMs` once. */
  countedUntilMs: number;
  bytesRead: number;
  rowsRead: number;
  mayLag: boolean;
}

/** The one road to ClickHouse: cap, fair queue, breakers and failover. */
export function createGuard(services: Services, sharedCap: SharedCap): Guard {
  const { clickhouseUrl, clickhouseBackupUrl } = services.settings;
  if (!clickhouseUrl)
    throw new OperatorError('Set CLICKHOUSE_URL, with the user, password and database in it.');
  const primary = new Upstream('primary', clickhouseUrl, services, sharedCap);
  const backup = clickhouseBackupUrl
    ? new Upstream('backup', clickhouseBackupUrl, services, sharedCap)
    : null;
  const upstreams = backup ? [primary, backup] : [primary];
  const viewBreakers = new ViewBreakers(services.log);
  const metrics = registerMetrics(services.registry, status);

  function open(purpose: Purpose): Session {
    // The chunks of a batch and its lookups all listen to one signal.
    if (purpose.signal) setMaxListeners(0, purpose.signal);
    const openedAtMs = Date.now();
    const job: Job = { ...purpose, busyMs: 0, countedUntilMs: 0, bytesRead: 0, rowsRead: 0, mayLag: false };
    return {
      ...databaseOver(
        (request) => run(job, counted(job, request)),
        () => failOver(async ({ server }) => (await server.profile()).canSet),
      ),
      get startedAtMs() {
        return job.startedAtMs ?? openedAtMs;
      },
      get busyMs() {
        return job.busyMs;
      },
      get bytesRead() {
        return job.bytesRead;
      },
      get rowsRead() {
        return job.rowsRead;
      },
      get mayLag() {
        return job.mayLag;
      },
    };
  }

  function counted<Answer>(job: Job, request: Request<Answer>): Request<Answer> {
    const decode: Request<Answer>['decode'] = (body, scanned) => {
      metrics.rowsRead.inc({ view: job.view }, scanned?.rows ?? 0);
      metrics.bytesRead.inc({ view: job.view }, scanned?.bytes ?? 0);
      job.rowsRead += scanned?.rows ?? Number.POSITIVE_INFINITY;
      if (request.format !== 'Native') job.bytesRead += body.length;
      return request.decode(body, scanned);
    };
    return request.data === undefined ? { ...request, decode } : request;
  }

  async function run<Answer>(job: Job, request: Request<Answer>): Promise<Answer> {
    const work = (upstream: Upstream): Promise<Answer> => runInSlot(upstream, job, request);
    try {
      const answer = await (request.data === undefined ? failOver(work) : primary.attempt(work));
      await job.afterAnswer?.();
      return answer;
    } catch (error) {
      metrics.failures.inc({ view: job.view, fault: (error as QueryError).fault });
      throw error;
    }
  }

  async function failOver<Answer>(work: (upstream: Upstream) => Promise<Answer>): Promise<Answer> {
    try {
      return await primary.attempt(work);
    } catch (error) {
      if (!backup || !isFault(error, 'server', 'login') || !(await primary.isDown())) throw error;
      return backup.attempt(work);
    }
  }

  async function runInSlot<Answer>(upstream: Upstream, job: Job, request: Request<Answer>): Promise<Answer> {
    const { view, signal } = job;
    const [stopTimer, span] = [metrics.waitSeconds.startTimer({ view }), job.trace?.step('queue')];
    const release = await upstream.acquire(job).finally(() => {
      stopTimer();
      span?.end();
    });
    let isSent = false;
    try {
      job.beforeSend?.();
      if (signal?.aborted) throw cancelled();
      return await viewBreakers.execute(job, () => {
        isSent = true;
        // What has begun is finished at once.
        job.background = false;
        job.mayLag ||= upstream === backup;
        return timed(job, (headers) =>
          upstream.server.run({ ...request, headers }, { name: view, signal, onEnd: release }),
        );
      });
    } finally {
      if (!isSent) release();
    }
  }

  async function timed<Answer>(
    job: Job,
    query: (headers: Request<Answer>['headers']) => Promise<Answer>,
  ): Promise<Answer> {
    const { view } = job;
    const span = job.trace?.step('query', { 'db.system.name': 'clickhouse' });
    let failure: unknown;
    const startMs = performance.now();
    job.startedAtMs ??= Date.now();
    metrics.queries.inc({ view });
    try {
      return await query(span && { traceparent: traceparentOf(span) });
    } catch (error) {
      failure = error;
      throw error;
    } finally {
      endSpan(span, failure);
      const endMs = performance.now();
      metrics.querySeconds.observe({ view }, (endMs - startMs) / 1000);
      // A view rests for as long as it has worked, and must not rest for having waited on a dead server.
      if (!isFault(failure, 'server')) job.busyMs += endMs - Math.max(startMs, job.countedUntilMs);
      job.countedUntilMs = endMs;
    }
  }

  function status(): GuardStatus {
    return {
      servers: upstreams.map(({ name, breaker, queue: { running, queued } }) => ({
        name,
        breaker: stateOf(breaker),
        running,
        queued,
      })),
      views: [...viewBreakers.byView].map(([name, breaker]) => ({ name, breaker: stateOf(breaker) })),
    };
  }

  async function close(): Promise<void> {
    await Promise.all(upstreams.map((upstream) => upstream.close()));
  }

  return { open, status, close };
}
