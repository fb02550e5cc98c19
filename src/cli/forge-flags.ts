import { InvalidArgumentError, type Option } from 'commander';
import { FORGE_KINDS } from '../forge/address.js';
import { flag } from './flags.js';

export function forgeFlags(...moreChoices: 'none'[]): Option[] {
  return [
    flag('--forge <kind>', "default: from the CI job's variables, or the repository's host").choices([
      ...FORGE_KINDS,
      ...moreChoices,
    ]),
    flag('--forge-url <url>', "the root of the forge's API, such as https://git.example.com/api/v1"),
    flag('--forge-project <owner/name>', "default: from the CI job's variables, or the repository's URL"),
    flag('--forge-token <token>', "a token for the forge's API; default: the repository's"),
    flag('--forge-token-file <file>', 'a file that holds that token, read again for each request'),
  ];
}

/** The flags that say where `--comment` goes. */
export function commentFlags(): Option[] {
  const parse = (text: string): number => {
    if (/^[1-9]\d{0,9}$/.test(text)) return Number(text);
    throw new InvalidArgumentError('Write the number of the pull request, such as 42.');
  };
  return [flag('--pull-request <number>', "default: the CI job's").argParser(parse), ...forgeFlags()];
}
