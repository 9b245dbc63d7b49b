import { type ReactNode, useState, useSyncExternalStore } from 'react';
import { Choice } from './choice.tsx';
import { Plan } from './plan.tsx';
import { CurrentResult, FORMS, type Form } from './result.tsx';
import type { Message, Progress, Run } from './run.ts';
import { formatBytes } from './units.ts';

const LABELS: Record<Progress['connection'], string> = {
  connecting: 'Connecting',
  connected: 'Live',
  reconnecting: 'Reconnecting',
  paused: 'Paused',
  closed: 'Ended',
  waiting: 'Waiting',
  answered: 'Answered',
  stopped: 'Stopped',
};

function labelOf({ connection, stale, data, errors }: Progress): string {
  if (connection !== 'connected' && connection !== 'answered') return LABELS[connection];
  return data === undefined && errors.length > 0 ? 'Failed' : stale ? 'Stale' : LABELS[connection];
}

export function useProgress(run: Run | undefined): Progress | undefined {
  return useSyncExternalStore(run?.subscribe ?? (() => () => {}), () => run?.progress);
}

/** A dot that shows a run's state on its tab. */
export function RunMark({ run }: { run: Run | undefined }): ReactNode {
  const progress = useProgress(run);
  return (
    progress &&
    run?.isRunning && <i className="mark" data-state={labelOf(progress)} title={labelOf(progress)} />
  );
}

export function ResultPane({
  run,
  plans,
}: {
  run: Run;
  plans: Readonly<Record<string, string>> | undefined;
}): ReactNode {
  const progress = useProgress(run) as Progress;
  const [form, setForm] = useState<Form | 'Plan'>('JSON');
  const { data, stale, errors, messages, operation } = progress;
  const field = operation?.field ?? '';
  const plan = plans?.[field];
  const label = labelOf(progress);
  return (
    <>
      <div className="bar">
        <output data-state={label}>{label}</output>
        <span className="hint">
          {data !== undefined && stale && 'Not current. '}
          {messages[0] && `Last message at ${timeOf(messages[0])}`}
        </span>
        <Choice options={plan ? [...FORMS, 'Plan'] : FORMS} chosen={form} choose={setForm} />
      </div>
      <div role="alert">
        {[
          ...new Set(
            errors.map(({ message, extensions: { code } = {} }) => (code ? `${code}: ${message}` : message)),
          ),
        ]
          .slice(0, 5)
          .map((text) => (
            <p key={text}>{text}</p>
          ))}
      </div>
      <div className={`result ${stale && form !== 'Plan' ? 'stale' : ''}`}>
        {form === 'Plan' ? (
          <Plan field={field} text={plan} />
        ) : (
          data !== undefined && <CurrentResult progress={progress} form={form} />
        )}
      </div>
      <h2>Messages{messages[0] && `: ${messages[0].number.toLocaleString('en')}`}</h2>
      <ol className="messages">
        {messages.map((message) => (
          <MessageLine key={message.number} message={message} />
        ))}
      </ol>
    </>
  );
}

function MessageLine({ message }: { message: Message }): ReactNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <li>
      <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
        <summary>
          <span>#{message.number}</span>
          <time>{timeOf(message)}</time>
          <span>{formatBytes(message.bytes)}</span>
          <code>{message.json.slice(0, 200)}</code>
        </summary>
        {isOpen && <pre>{indented(message.json)}</pre>}
      </details>
    </li>
  );
}

function timeOf({ at }: Message): string {
  return at.toLocaleTimeString('en-GB', {
    hour: '2-digit',
    minute: '2-digit',
    second: '2-digit',
    fractionalSecondDigits: 3,
  });
}

function indented(json: string): string {
  try {
    return JSON.stringify(JSON.parse(json), null, 2);
  } catch {
    return `${json}…`;
  }
}
