import { defineConfig } from 'vitest/config';
import config from '../../vitest.config.ts';

// This needs kcat, so it is not part of `npm test`.
export default defineConfig({
  ...config,
  test: { ...config.test, include: ['test/recipes/*.kafka.ts'], globalSetup: [] },
});
