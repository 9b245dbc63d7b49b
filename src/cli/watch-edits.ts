import { EventEmitter, once } from 'node:events';
import { basename, relative, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { watch } from 'chokidar';
import { explain } from './explain.ts';

export interface Edits {
  /** Resolves once a file has changed since the last call. */
  next(): Promise<void>;
  add(files: readonly string[]): void;
  close(): Promise<void>;
}

/** One save is often several writes and renames. */
const SETTLE_MS = 100;

/** Watches the `*.graphql` and `*.sql` files in a folder and its subfolders. */
export async function watchEdits(folder: string): Promise<Edits> {
  const root = resolve(folder);
  const ignored = (path: string): boolean =>
    relative(path, root) !== '' && /^(\.|node_modules$)/.test(basename(path));
  const watcher = watch(root, { ignored, ignoreInitial: true });
  const edits = new EventEmitter();
  let edited = once(edits, 'edit');
  watcher.on('all', (_, path) => /\.(graphql|sql)$/i.test(path) && edits.emit('edit'));
  await once(watcher, 'ready');
  watcher.on('error', (error) => console.error(explain(error)));
  return {
    async next() {
      await edited;
      await sleep(SETTLE_MS);
      edited = once(edits, 'edit');
    },
    add: (files) =>
      void watcher.add(
        files.map((file) => resolve(file)).filter((file) => relative(root, file).startsWith('..')),
      ),
    close: () => watcher.close(),
  };
}
