#!/usr/bin/env node
import { explain } from './explain.ts';
import { program } from './program.ts';

// A reader such as `head` has had enough. The status is the one that SIGPIPE gives.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
  process.exit(141);
});

try {
  await program.parseAsync();
} catch (error) {
  console.error(explain(error));
  process.exitCode = 1;
}
