import { defineConfig } from 'vitest/config';

// These install from the registry, so they are not part of `npm test`.
export default defineConfig({
  test: { include: ['test/package/*.package.ts'], testTimeout: 600_000, hookTimeout: 600_000 },
});
