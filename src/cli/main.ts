#!/usr/bin/env node
import { runCommandLine } from './program.js';

// Exit quietly if the reader of a pipe closes it early, as `head` does.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code === 'EPIPE') process.exit();
  throw error;
});

await runCommandLine(process.argv.slice(2));
