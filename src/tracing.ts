import {
  type Attributes,
  type Context,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from '@opentelemetry/api';
import { ClientError } from './errors.ts';

/** One refresh as an OpenTelemetry trace, with a span for each of its steps: change, queue, query and delivery. */
export class RefreshTrace {
  readonly #context: Context;

  private constructor(private readonly root: Span) {
    this.#context = trace.setSpan(ROOT_CONTEXT, root);
  }

  /**
   * Undefined unless an SDK records it. `heardAtMs` is the monotonic time of the change that calls for the refresh.
   * It is a trace of its own, as a refresh belongs to no one request.
   */
  static start(view: string, instances: number, heardAtMs: number | undefined): RefreshTrace | undefined {
    const tracer = trace.getTracer('livehouse');
    const startTime = Date.now() - (heardAtMs === undefined ? 0 : performance.now() - heardAtMs);
    const attributes = { 'livehouse.view': view, 'livehouse.instances': instances };
    const root = tracer.startSpan(`refresh ${view}`, { startTime, attributes }, ROOT_CONTEXT);
    if (!root.isRecording()) return undefined;
    const started = new RefreshTrace(root);
    if (heardAtMs !== undefined) tracer.startSpan('change', { startTime }, started.#context).end();
    return started;
  }

  step(name: 'queue' | 'query' | 'delivery', attributes?: Attributes): Span {
    const kind = name === 'query' ? SpanKind.CLIENT : SpanKind.INTERNAL;
    return trace.getTracer('livehouse').startSpan(name, { kind, attributes }, this.#context);
  }

  end(failure?: unknown): void {
    endSpan(this.root, failure);
  }
}

/** A span gets only what a client would be told, as ClickHouse's own message may quote rows. */
export function endSpan(span: Span | undefined, failure?: unknown): void {
  if (failure instanceof ClientError)
    span?.setStatus({ code: SpanStatusCode.ERROR, message: failure.message });
  span?.end();
}

/** The W3C header by which ClickHouse makes its own spans children of this one. */
export function traceparentOf(span: Span): string {
  const { traceId, spanId, traceFlags } = span.spanContext();
  return `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, '0')}`;
}
