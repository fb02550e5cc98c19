import { Command, CommanderError } from 'commander';
import { SourceErrors } from '../admin/source-errors.js';
import { messageOf } from '../api/diagnostics.js';
import { UsageError } from '../base/usage-error.js';
import { VERSION } from '../runtime/version.js';
import { defineDaemons } from './definitions/daemons.js';
import { defineEdits } from './definitions/edits.js';
import { defineJoining } from './definitions/joining.js';
import { defineOperating } from './definitions/operating.js';
import { defineReview } from './definitions/review.js';
import { defineSandbox } from './definitions/sandbox.js';
import { defineSourceCommands } from './definitions/source.js';
import { defineViews } from './definitions/views.js';
import { adviceFor } from './kubectl-commands.js';

/**
 * Defines every command and flag. A command's code is imported only when it runs, which keeps start-up fast and the
 * agent small.
 */
export function createProgram(): Command {
  const program = new Command('gitmada')
    .description("Multi-cluster GitOps: Karmada's policies, with git in place of the hub API server.")
    .version(VERSION)
    .showHelpAfterError('Add --help to see how it is used.')
    .exitOverride();
  defineSourceCommands(program);
  defineReview(program);
  defineJoining(program);
  defineEdits(program);
  defineDaemons(program);
  defineViews(program);
  defineOperating(program);
  defineSandbox(program);
  return program;
}

/** Runs one command. An error is printed, and sets the exit code: 2 for wrong usage, and otherwise 1. */
export async function runCommandLine(args: readonly string[]): Promise<void> {
  try {
    const program = createProgram();
    const [command = ''] = args;
    const advice = program.commands.some((each) => each.name() === command) ? undefined : adviceFor(command);
    if (advice !== undefined) throw new UsageError(`gitmada has no command "${command}". ${advice}`);
    await program.parseAsync(args, { from: 'user' });
  } catch (error) {
    if (error instanceof CommanderError) {
      // commander has already printed the help or the error.
      process.exitCode = error.exitCode === 0 ? 0 : 2;
      return;
    }
    if (error instanceof SourceErrors) (await import('./output.js')).terminal.warn(error.diagnostics, error.dir);
    process.stderr.write(`error: ${messageOf(error)}\n`);
    process.exitCode = error instanceof UsageError ? 2 : 1;
  }
}
