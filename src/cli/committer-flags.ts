import { InvalidArgumentError, type Option } from 'commander';
import type { Committer } from '../git/object-store.js';
import { flag } from './flags.js';

export interface CommitterFlags {
  readonly committerName?: string;
  readonly committerEmail?: string;
}

function name(text: string): string {
  if (/^[^<>\p{Cc}]{1,200}$/u.test(text.trim())) return text.trim();
  throw new InvalidArgumentError('Write a name of up to 200 characters, without < or >. The address has its own flag.');
}

function address(text: string): string {
  if (/^[^<>@\s\p{Cc}]{1,100}@[^<>@\s\p{Cc}]{1,200}$/u.test(text.trim())) return text.trim();
  throw new InvalidArgumentError('Write a plain address, such as gitmada@example.com.');
}

export function committerFlags(): Option[] {
  return [
    flag('--committer-name <name>', 'the name on commits; default: "gitmada hub" or "gitmada agent"').argParser(name),
    flag('--committer-email <address>', 'the address on commits, for a host that has rules about it').argParser(
      address,
    ),
  ];
}

export function committerFrom({ committerName, committerEmail }: CommitterFlags): Committer {
  return { name: committerName, email: committerEmail };
}
