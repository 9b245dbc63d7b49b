import { messageOf } from '../../src/errors.ts';
import { findRedis } from './find-redis.ts';

/** Gets Redis once, before the workers start. Without it, the run stops with one line. */
export function setup() {
  try {
    findRedis();
  } catch (error) {
    console.error(messageOf(error));
    process.exit(1);
  }
}
