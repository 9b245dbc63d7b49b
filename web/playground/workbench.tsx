import { type GraphQLSchema, parse, print } from 'graphql';
import { type ReactNode, useRef, useState } from 'react';
import { Choice } from './choice.tsx';
import { Editor } from './editor.tsx';
import { ResultPane, useProgress } from './result-pane.tsx';
import { Run } from './run.ts';
import type { Tab, Tabs } from './use-tabs.ts';

interface WorkbenchProps {
  readonly tab: Tab;
  readonly tabs: Tabs;
  readonly run: Run | undefined;
  readonly schema: GraphQLSchema | undefined;
  readonly plans: Readonly<Record<string, string>> | undefined;
  onRun(run: Run): void;
}

/** One tab's editors, and its result. */
export function Workbench({ tab, tabs, run, schema, plans, onRun }: WorkbenchProps): ReactNode {
  const [extra, setExtra] = useState<'Variables' | 'Headers'>('Variables');
  const cursor = useRef(0);
  const part = extra === 'Variables' ? 'variables' : 'headers';
  const start = (): void => onRun(new Run(tab, cursor.current, schema));

  function prettify(): void {
    try {
      tabs.edit(tab.id, { query: print(parse(tab.query)) });
    } catch {
      // The editor has marked the syntax error.
    }
  }

  return (
    <>
      <section className="request">
        <div className="bar">
          <button type="button" className="run" title="Ctrl+Enter" onClick={start}>
            Run
          </button>
          <StopButton run={run} />
          <button type="button" onClick={prettify}>
            Prettify
          </button>
        </div>
        <Editor
          label="Operation"
          language="graphql"
          text={tab.query}
          schema={schema}
          onEdit={(query) => tabs.edit(tab.id, { query })}
          onCursor={(offset) => {
            cursor.current = offset;
          }}
          onRun={start}
        />
        <div className="bar">
          <Choice options={['Variables', 'Headers']} chosen={extra} choose={setExtra} />
          {extra === 'Headers' && (
            <label>
              <input
                type="checkbox"
                checked={tabs.persistsHeaders}
                onChange={({ target }) => tabs.persistHeaders(target.checked)}
              />{' '}
              Persist headers
            </label>
          )}
        </div>
        <Editor
          key={extra}
          label={extra}
          language="json"
          text={tab[part]}
          onEdit={(text) => tabs.edit(tab.id, { [part]: text })}
          onRun={start}
        />
      </section>
      <section className="response">
        {run ? <ResultPane run={run} plans={plans} /> : <p className="hint">Press Run, or Ctrl+Enter.</p>}
      </section>
    </>
  );
}

function StopButton({ run }: { run: Run | undefined }): ReactNode {
  useProgress(run);
  return (
    <button type="button" disabled={!run?.isRunning} onClick={() => run?.stop()}>
      Stop
    </button>
  );
}
