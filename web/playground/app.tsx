import { Explorer } from 'graphiql-explorer';
import { type ReactNode, useEffect, useState } from 'react';
import { Choice } from './choice.tsx';
import { Docs } from './docs.tsx';
import { token } from './gateway.ts';
import { titleOf } from './operation.ts';
import { RunMark } from './result-pane.tsx';
import type { Run } from './run.ts';
import { useGateway } from './use-gateway.ts';
import { type Tabs, useTabs } from './use-tabs.ts';
import { Workbench } from './workbench.tsx';

type Runs = ReadonlyMap<string, Run>;

export function App(): ReactNode {
  const [usedToken, setUsedToken] = useState(token.get);
  const { schema, ready, problem, plans } = useGateway(usedToken);
  const tabs = useTabs(ready);
  const [runs, setRuns] = useState<Runs>(new Map());
  const [side, setSide] = useState<'Explorer' | 'Docs'>('Explorer');
  const { selected } = tabs;

  // A run ends with its tab, which another of the browser's tabs or an edit of the schema may close too.
  useEffect(() => {
    const orphans = [...runs].filter(([id]) => !tabs.all.some((tab) => tab.id === id));
    for (const [, run] of orphans) run.stop();
    if (orphans.length > 0)
      setRuns(new Map([...runs].filter((entry) => !orphans.some(([id]) => id === entry[0]))));
  });

  function applyToken(text: string): void {
    token.set(text);
    setUsedToken(token.get());
    setRuns(new Map([...runs].map(([id, run]) => [id, run.renewed()])));
  }

  function start(run: Run): void {
    runs.get(selected.id)?.stop();
    setRuns(new Map(runs).set(selected.id, run));
  }

  function clear(): void {
    if (!confirm('Forget your tabs, your edits, the headers and the token?')) return;
    for (const run of runs.values()) run.stop();
    applyToken('');
    setRuns(new Map());
    tabs.clear();
  }

  return (
    <>
      <header>
        <h1>
          Livehouse <small>playground</small>
        </h1>
        <form key={usedToken} action={(data) => applyToken(String(data.get('token')))}>
          <label>
            Token{' '}
            <input
              name="token"
              type="password"
              autoComplete="off"
              defaultValue={usedToken}
              placeholder="A JWT, if the gateway needs one"
            />
          </label>
          <button type="submit">Use</button>
          <button type="button" onClick={clear}>
            Clear data
          </button>
        </form>
      </header>
      <TabStrip tabs={tabs} runs={runs} />
      <main>
        <aside>
          <div className="bar">
            <Choice options={['Explorer', 'Docs']} chosen={side} choose={setSide} />
          </div>
          {problem && <p className="problem">The schema cannot be read. {problem}</p>}
          {schema && side === 'Docs' && <Docs schema={schema} />}
          {schema && side === 'Explorer' && (
            <Explorer
              key={selected.id}
              schema={schema}
              query={selected.query}
              onEdit={(query) => tabs.edit(selected.id, { query })}
              explorerIsOpen
              showAttribution={false}
              width="100%"
            />
          )}
        </aside>
        <Workbench
          key={selected.id}
          tab={selected}
          tabs={tabs}
          run={runs.get(selected.id)}
          schema={schema}
          plans={plans}
          onRun={start}
        />
      </main>
    </>
  );
}

/** The tabs wrap onto more lines, so that none is hidden. */
function TabStrip({ tabs, runs }: { tabs: Tabs; runs: Runs }): ReactNode {
  return (
    <nav>
      {tabs.all.map(({ id, kind, query }) => (
        <span key={id} className="tab">
          <button type="button" aria-current={id === tabs.selected.id} onClick={() => tabs.select(id)}>
            <RunMark run={runs.get(id)} />
            {titleOf(query)}
          </button>
          {kind !== 'ready' && (
            <button
              type="button"
              aria-label={`${kind === 'own' ? 'Close' : 'Reset'} ${titleOf(query)}`}
              title={kind === 'own' ? 'Close' : 'Undo your edits'}
              onClick={() => tabs.drop(id)}
            >
              {kind === 'own' ? '×' : '↺'}
            </button>
          )}
        </span>
      ))}
      <button type="button" aria-label="New tab" onClick={tabs.add}>
        +
      </button>
    </nav>
  );
}
