import { join } from 'node:path';
import { build } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';
import { makeFolder } from '../support/command.ts';
import { open, textOf } from './chromium.ts';
import { press, usePlayground } from './playground.ts';

const { start } = usePlayground();
const APP = `
  import { createClient } from 'graphql-ws';
  import { StrictMode, useState } from 'react';
  import { createRoot } from 'react-dom/client';
  import { useFeed, useLive } from './src/client/react.ts';

  const socket = createClient({ url: 'ws://' + location.host + '/graphql', retryAttempts: 0 });
  const TALLIES = 'subscription ($more: Int!) { tallies(more: $more) { hits } }';
  const FEED = 'subscription ($after: String) { newHitsUpdates(after: $after) { cursor data { shop } } }';
  window.mismatches = 0;

  function Panels() {
    const [more, setMore] = useState(0);
    const [taken, setTaken] = useState([]);
    const tallies = useLive(socket, TALLIES, { variables: { more }, pauseWhenHidden: true });
    const onRows = (rows) => setTaken((before) => [...before, ...rows]);
    const feed = useFeed(socket, FEED, { key: (row) => row.shop, onRows, pauseWhenHidden: true });
    if (tallies.data && tallies.data.length < more) window.mismatches++;
    return <>
      <p id="tallies">{tallies.connection} {tallies.data?.length}</p>
      <p id="feed">{feed.connection} [{feed.data.map(({ shop }) => shop).join()}] {taken.length}</p>
      <button onClick={() => setMore(5)}>More</button>
    </>;
  }
  function App() {
    const [isShown, setShown] = useState(true);
    return <>{isShown && <Panels />}<button onClick={() => setShown(false)}>Remove</button></>;
  }
  createRoot(document.body.firstChild).render(<StrictMode><App /></StrictMode>);`;

test('the hooks follow their variables, pause while the page is hidden, and end with their component', async () => {
  const folder = makeFolder({
    'index.html': '<body><div></div><script type="module" src="app.js"></script>',
  });
  onTestFinished(folder.remove);
  const stdin = { contents: APP, loader: 'jsx', resolveDir: join(import.meta.dirname, '../..') };
  await build({ stdin, bundle: true, jsx: 'automatic', outfile: join(folder.path, 'app.js') });
  const gateway = await start({ pages: { '/': folder.path } });
  const page = await open(gateway.origin);
  const subscribers = () => expect.poll(() => gateway.metric('livehouse_subscribers'));
  const setHidden = (value: boolean) =>
    page.evaluate((value) => {
      Object.defineProperty(document, 'hidden', { value, configurable: true });
      document.dispatchEvent(new Event('visibilitychange'));
    }, value);

  await textOf(page, '#tallies').toBe('connected 1');
  await textOf(page, '#feed').toBe('connected [] 0');
  await gateway.hit(2);
  await textOf(page, '#feed').toMatch(/2\] \d$/);
  await press(page, 'More');
  await textOf(page, '#tallies').toBe('connected 7');
  expect(await page.evaluate('mismatches')).toBe(0);
  await subscribers().toBe(2);

  await setHidden(true);
  await textOf(page, '#tallies').toBe('paused 7');
  await subscribers().toBe(0);
  await gateway.hit(3);
  await setHidden(false);
  await textOf(page, '#tallies').toBe('connected 8');
  // The first hit was there before the feed began. A resume may bring it, as it is within the grace period.
  await textOf(page, '#feed').toMatch(/^connected \[2,(3\] 2|1,3\] 3)$/);

  await press(page, 'Remove');
  await subscribers().toBe(0);
});
