// An OpenTelemetry SDK that samples every trace, and encodes the spans as an exporter would.
import { trace } from '@opentelemetry/api';
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';

const exporting = new BatchSpanProcessor({
  export(spans, done): void {
    JSON.stringify(spans.map((span) => [span.name, span.spanContext(), span.duration, span.attributes]));
    done({ code: 0 });
  },
  async shutdown(): Promise<void> {},
});
trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [exporting] }));
