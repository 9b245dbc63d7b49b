import { explorerPlugin } from '@graphiql/plugin-explorer';
import { createGraphiQLFetcher, fetcherReturnToPromise } from '@graphiql/toolkit';
import { GraphiQL } from 'graphiql';
import { getIntrospectionQuery, type IntrospectionQuery } from 'graphql';
import { createElement } from 'react';
import { flushSync } from 'react-dom';
import { createRoot } from 'react-dom/client';
import { readyQueries } from './ready-queries.ts';
import './style.css';

const OWN_TABS = 'livehouse:tabs';
const TOKEN = 'livehouse:token';
const NO_VIEWS = '# No view can be seen from here.\n# If it takes a token, enter one above.\n';

// The token lasts as long as the browser tab. Reloading ends whatever ran with the last one.
const input = document.querySelector('#token') as HTMLInputElement;
input.value = sessionStorage.getItem(TOKEN) ?? '';
input.form?.addEventListener('submit', (event) => {
  event.preventDefault();
  sessionStorage.setItem(TOKEN, input.value.trim().replace(/^bearer\s+/i, ''));
  location.reload();
});

const url = location.origin + location.pathname;
const fetcher = createGraphiQLFetcher({
  url,
  subscriptionUrl: url.replace(/^http/, 'ws'),
  enableIncrementalDelivery: false,
  ...(input.value && {
    headers: { authorization: `Bearer ${input.value}` },
    wsConnectionParams: { token: input.value },
  }),
});

// GraphiQL asks again and shows the failure, if there is one.
const answer = await fetcherReturnToPromise(fetcher({ query: getIntrospectionQuery() })).catch(() => ({}));
const { data } = answer as { data?: IntrospectionQuery };
const ready = data ? readyQueries(data) : [];
if (ready.length === 0) ready.push(NO_VIEWS);

// GraphiQL would restore all its old tabs and so hide new views. Only the user's own tabs are kept.
for (const key of ['tabState', 'query', 'variables']) localStorage.removeItem(`graphiql:${key}`);

const page = createElement(GraphiQL, {
  fetcher,
  plugins: [explorerPlugin()],
  defaultQuery: '',
  defaultTabs: [...ready.map((query) => ({ query })), ...JSON.parse(localStorage.getItem(OWN_TABS) ?? '[]')],
  onTabChange: ({ tabs }) => {
    const own = tabs.filter(({ query }) => query && !ready.includes(query));
    localStorage.setItem(OWN_TABS, JSON.stringify(own, ['query', 'variables']));
  },
});
flushSync(() => createRoot(document.querySelector('main') as HTMLElement).render(page));
// GraphiQL's `visiblePlugin` would select the explorer but leave its pane closed.
document.querySelector<HTMLElement>('[aria-label="Show GraphiQL Explorer"]')?.click();
