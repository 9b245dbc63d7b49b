import { createHash } from 'node:crypto';

/** A name for some plain JSON that is short, safe in a key or a path, and gives nothing of it away. */
export function digest(...parts: unknown[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 32);
}
