import { InvalidArgumentError, Option } from 'commander';
import { parseDuration } from '../base/duration.js';

/** A flag that can also be set by an environment variable: `--state-dir` by `GITMADA_STATE_DIR`. */
export function flag(flags: string, description: string): Option {
  const option = new Option(flags, description);
  const variable = `GITMADA_${option.name().toUpperCase().replaceAll('-', '_')}`;
  // commander treats any variable that exists as set, even an empty one, or "false" for a switch. Remove those first.
  const unset = option.isBoolean() ? /^(|0|false|no|off)$/i : /^$/;
  if (unset.test(process.env[variable] ?? '')) delete process.env[variable];
  return option.env(variable);
}

export function outputFlag(first: string, ...others: string[]): Option {
  return flag('-o, --output <format>', 'how to print')
    .choices([first, ...others])
    .default(first);
}

export function durationFlag(flags: string, description: string, fallback: string): Option {
  const parse = (text: string): number => {
    const ms = parseDuration(text);
    if (!ms) throw new InvalidArgumentError('Write a duration with its unit, such as 500ms, 10s or 5m.');
    return ms;
  };
  return flag(flags, description).argParser(parse).default(parse(fallback), fallback);
}

export function countFlag(flags: string, description: string, fallback: number): Option {
  const parse = (text: string): number => {
    if (!/^\d{1,6}$/.test(text)) throw new InvalidArgumentError('Write a whole number.');
    return Number(text);
  };
  return flag(flags, description).argParser(parse).default(fallback);
}

export function parseClusterName(text: string): string {
  if (/^[a-z0-9]([-a-z0-9]{0,46}[a-z0-9])?$/.test(text)) return text;
  throw new InvalidArgumentError('A cluster name has up to 48 lowercase letters, digits and inner hyphens.');
}

/** With `inClone`, `--repo` is optional, because the command can use the origin of the clone that it runs in. */
export function repoFlags({ inClone = false } = {}): Option[] {
  const repo = flag(
    '--repo <url>',
    `the repository: an https or ssh URL, or a local path${inClone ? "; default: the folder's origin" : ''}`,
  );
  return [
    repo.makeOptionMandatory(!inClone),
    flag('--token <token>', 'a token for an http(s) repository; prefer the variable, which other users cannot see'),
    flag('--token-file <file>', 'a file that holds the token, read again for each request'),
    flag('--username <name>', 'the user name to send with the token, where the host wants a certain one'),
    flag('--github-app-id <id>', 'sign in as this GitHub App: its client ID or app ID'),
    flag('--github-app-key-file <file>', "the App's private key"),
    flag('--github-app-installation-id <id>', "default: the App's installation on the repository"),
    flag('--github-app-api <url>', "default: the API of the repository's host"),
    flag('--ssh-key-file <file>', 'a private key for an ssh repository; default: ssh-agent and ~/.ssh'),
    flag('--known-hosts-file <file>', "the ssh servers' public keys; default: ~/.ssh/known_hosts"),
    flag('--ca-file <file>', 'more certificate authorities to trust, for git hosts, chart repositories and proxies'),
    flag('--credential-prefix <url>', 'use these credentials for every repository under this URL, not only --repo'),
    flag('--credentials-file <file>', 'credentials for other git and chart repositories, by URL prefix'),
  ];
}

export function chartAccessFlags(): Option[] {
  return [
    flag('--credentials-file <file>', 'credentials for chart repositories and registries, by URL prefix'),
    flag('--ca-file <file>', 'more certificate authorities to trust, for chart repositories'),
  ];
}

export interface LoopFlags {
  readonly once?: boolean;
  readonly interval: number;
  readonly logLevel: string;
}

export function loopFlags(once: string): Option[] {
  return [
    flag('--once', once),
    durationFlag('--interval <duration>', 'how often to poll the repository', '10s'),
    flag('--log-level <level>', 'what to log').choices(['debug', 'info', 'warn', 'error', 'silent']).default('info'),
  ];
}
