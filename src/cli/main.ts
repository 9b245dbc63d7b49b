#!/usr/bin/env node
// graphql-js reads this as it loads, and otherwise makes slower checks.
process.env.NODE_ENV ??= 'production';
const [{ explain }, { program }] = await Promise.all([import('./explain.ts'), import('./program.ts')]);

// A reader such as `head` has had enough. The status is the one that SIGPIPE gives.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
  process.exit(141);
});

// SQL that starts with a comment is not a flag.
const args = process.argv.map((arg) => (/^--[^=]*\s/.test(arg) ? ` ${arg}` : arg));

try {
  await program.parseAsync(args);
} catch (error) {
  console.error(explain(error));
  process.exitCode = 1;
}
