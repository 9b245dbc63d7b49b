import { useEffect, useState } from 'react';
import type { ReadyQuery } from './ready-queries.ts';

const SAVED = 'livehouse:tabs';
const SELECTED = 'livehouse:selected';
const PERSIST_HEADERS = 'livehouse:persist-headers';
const BLANK = { query: '', variables: '', headers: '' };

export type Texts = Record<keyof typeof BLANK, string>;

export interface Tab extends Texts {
  readonly id: string;
  /** A ready tab stands for a field of the schema, and stays for as long as that does. */
  readonly kind: 'ready' | 'edited' | 'own';
}

type Saved = Partial<Texts> & { readonly id: string };

export interface Tabs {
  readonly all: readonly Tab[];
  readonly selected: Tab;
  readonly persistsHeaders: boolean;
  select(id: string): void;
  add(): void;
  edit(id: string, texts: Partial<Texts>): void;
  /** Drops what the user has written in it. So a ready tab is reset, and any other is closed. */
  drop(id: string): void;
  persistHeaders(isOn: boolean): void;
  clear(): void;
}

function load(): Saved[] {
  const saved: Partial<Saved>[] = JSON.parse(localStorage.getItem(SAVED) ?? '[]');
  return saved.map((tab, at) => ({ id: `${at}`, ...tab }));
}

function loadAll(): { saved: Saved[]; persistsHeaders: boolean } {
  return { saved: load(), persistsHeaders: localStorage.getItem(PERSIST_HEADERS) !== null };
}

/**
 * The playground's tabs. All the browser's tabs share the stored ones, so each change reads them afresh and alters
 * only its own. Headers often hold secrets, and stay in memory unless the user says otherwise.
 */
export function useTabs(ready: readonly ReadyQuery[]): Tabs {
  const [{ saved, persistsHeaders }, setStored] = useState(loadAll);
  const [headers, setHeaders] = useState<Record<string, string>>({});
  const [selectedId, setSelectedId] = useState(sessionStorage.getItem(SELECTED));
  useEffect(() => {
    const reload = (): void => setStored(loadAll());
    addEventListener('storage', reload);
    return () => removeEventListener('storage', reload);
  }, []);

  const tabOf = (id: string, query?: string): Tab => {
    const own = saved.find((tab) => tab.id === id);
    const kind = query === undefined ? 'own' : own ? 'edited' : 'ready';
    return { ...BLANK, query: query ?? '', ...own, ...(id in headers && { headers: headers[id] }), id, kind };
  };
  const readyTabs = ready.map(({ id, query }) => tabOf(id, query));
  const ownTabs = saved.filter(({ id }) => !ready.some((one) => one.id === id)).map(({ id }) => tabOf(id));
  const all = readyTabs.length + ownTabs.length > 0 ? [...readyTabs, ...ownTabs] : [tabOf('blank')];

  function store(change: (tabs: Saved[]) => Saved[]): void {
    localStorage.setItem(SAVED, JSON.stringify(change(load())));
    setStored(loadAll());
  }

  function save(id: string, texts: Partial<Texts>): void {
    store((tabs) =>
      (tabs.some((tab) => tab.id === id) ? tabs : [...tabs, { id }]).map((tab) =>
        tab.id === id ? { ...tab, ...texts } : tab,
      ),
    );
  }

  function select(id: string): void {
    sessionStorage.setItem(SELECTED, id);
    setSelectedId(id);
  }

  return {
    all,
    selected: all.find(({ id }) => id === selectedId) ?? (all[0] as Tab),
    persistsHeaders,
    select,
    add(): void {
      const id = Math.random().toString(36).slice(2);
      save(id, {});
      select(id);
    },
    edit(id, texts): void {
      const isInMemory = texts.headers !== undefined && !persistsHeaders;
      setHeaders(({ [id]: own, ...others }) => {
        const kept = isInMemory ? texts.headers : texts.headers === undefined ? own : undefined;
        return kept === undefined ? others : { ...others, [id]: kept };
      });
      if (!isInMemory) save(id, texts);
      select(id);
    },
    drop(id): void {
      setHeaders(({ [id]: _, ...others }) => others);
      store((tabs) => tabs.filter((tab) => tab.id !== id));
    },
    persistHeaders(isOn): void {
      const written = all.filter((tab) => tab.headers);
      setHeaders(isOn ? {} : Object.fromEntries(written.map((tab) => [tab.id, tab.headers])));
      if (isOn) localStorage.setItem(PERSIST_HEADERS, 'true');
      else localStorage.removeItem(PERSIST_HEADERS);
      store((tabs) => (isOn ? tabs : tabs.map(({ headers: _, ...rest }) => rest)));
      for (const tab of isOn ? written : []) save(tab.id, { headers: tab.headers });
    },
    clear(): void {
      for (const key of [SAVED, PERSIST_HEADERS]) localStorage.removeItem(key);
      sessionStorage.removeItem(SELECTED);
      setHeaders({});
      setSelectedId(null);
      setStored(loadAll());
    },
  };
}
