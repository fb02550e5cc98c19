import { CredentialError, CredentialReader } from '../../notify/delivery/credentials.js';
import { hubFilesIn } from '../../notify/delivery/hub-files.js';
import { HubAgeKeys } from '../../secrets/keys.js';
import { type Finding, failure, ok } from './finding.js';
import type { Inspection } from './inspection.js';

/** Reads each Notifier's credentials as the hub would. Nothing is sent. */
export async function checkNotifiers({ flags, source }: Inspection): Promise<Finding[]> {
  if (flags.cluster !== undefined || !source?.notifiers.length) return [];
  const reader = new CredentialReader(flags.notifierDir === undefined ? undefined : hubFilesIn(flags.notifierDir));
  const keys = await HubAgeKeys.read(flags.ageKeyFile);
  const failures: Finding[] = [];
  for (const notifier of source.notifiers) {
    try {
      await reader.read(notifier, source, keys);
    } catch (error) {
      if (!(error instanceof CredentialError)) throw error;
      const fix = `Check that doctor has the hub's ${notifier.hubFiles === undefined ? '--age-key-file' : '--notifier-dir'}.`;
      failures.push(failure('notifiers', `Notifier ${notifier.name} cannot send. ${error.message}.`, fix));
    }
  }
  return failures.length > 0 ? failures : [ok('notifiers', "Every Notifier's URL and keys can be read.")];
}
