import { isLoopback } from '../../base/urls.js';
import { parseLocation } from '../../git/location.js';
import type { ChartAccess, RepositoryAccess } from '../../runtime/chart-access.js';
import { type Credential, CredentialsFile, type ReadSetting, chooseCredential, readSetting } from './file.js';
import type { RepoFlags } from './flags.js';

export type ChartAccessFlags = Pick<RepoFlags, 'credentialsFile' | 'caFile'>;

/** Hosts that take a token as the password mostly accept any user name, but Helm needs one. */
const DEFAULT_USERNAME = 'gitmada';

/** Files are read at each download, so a token can be rotated without a restart. `fromFlags` wins a tie. */
export function chartAccessFrom(
  { credentialsFile, caFile }: ChartAccessFlags,
  fromFlags: readonly Credential[] = [],
  read: ReadSetting = readSetting,
): ChartAccess {
  const file = credentialsFile ? new CredentialsFile(credentialsFile, read) : undefined;
  return (url, { plainHttp }) => {
    const credential = chooseFor(url, plainHttp, [...fromFlags, ...(file?.read() ?? [])]);
    return { login: credential && loginOf(credential, read), authorities: caFile && read(caFile, '--ca-file') };
  };
}

/** For commands that read a folder and have no flags for credentials. */
export function chartAccessFromEnv({ GITMADA_CREDENTIALS_FILE, GITMADA_CA_FILE } = process.env): ChartAccess {
  return chartAccessFrom({ credentialsFile: GITMADA_CREDENTIALS_FILE, caFile: GITMADA_CA_FILE });
}

/**
 * A registry takes the credential of an `oci://` prefix, or else that of its web address. Off this machine, `plainHttp`
 * needs an `http://` prefix: otherwise whoever can edit a Chart could have a password sent without TLS.
 */
function chooseFor(url: string, plainHttp: boolean, all: readonly Credential[]): Credential | undefined {
  const withToken = all.filter(({ token, tokenFile }) => token ?? tokenFile);
  const among = (scheme: string, isRegistry: boolean): Credential | undefined => {
    const address = parseLocation(url.replace(/^oci:/, scheme));
    const candidates = withToken.filter((each) => (each.isRegistry ?? false) === isRegistry);
    return address.kind === 'http' ? chooseCredential(candidates, address) : undefined;
  };
  const mayUseOci = url.startsWith('oci:') && (!plainHttp || isLoopback(new URL(url).hostname));
  return (mayUseOci ? among('https:', true) : undefined) ?? among(plainHttp ? 'http:' : 'https:', false);
}

function loginOf({ username, token, tokenFile }: Credential, read: ReadSetting): RepositoryAccess['login'] {
  const password = (tokenFile ? read(tokenFile, 'the token file') : token)?.trim();
  return password ? { username: username ?? DEFAULT_USERNAME, password } : undefined;
}
