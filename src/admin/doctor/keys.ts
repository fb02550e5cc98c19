import { readFile, stat } from 'node:fs/promises';
import { unseal } from '../../agent/apply/unseal.js';
import { formatDiagnostic, messageOf } from '../../api/diagnostics.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { GATEWAY_REPO, agentKeysOf, stateRepoOf } from '../../api/protocol/cluster-access.js';
import { SEALED_FIELD, recipientsOf } from '../../api/protocol/secrets.js';
import type { Cluster } from '../../api/source/cluster.js';
import { decodeText } from '../../base/text.js';
import { readIdentities, recipientOf } from '../../crypto/age.js';
import { type PublicKey, type SigningKey, parseSigningKey } from '../../crypto/ssh-keys.js';
import { HubAgeKeys } from '../../secrets/keys.js';
import { LEDGER_REF, workRef } from '../../state/refs.js';
import { distrust } from '../../state/trust.js';
import { parseKeyList } from '../key-list.js';
import { type Finding, failure, listNames, ok, skipped, warning } from './finding.js';
import type { DoctorFlags, Inspection } from './inspection.js';

export interface KeyFiles {
  readonly signing?: SigningKey;
  readonly hub?: readonly PublicKey[];
  readonly ageRecipients?: readonly string[];
  readonly findings: readonly Finding[];
}

export async function readKeyFiles(flags: DoctorFlags): Promise<KeyFiles> {
  const findings: Finding[] = [];
  const load = async <Value>(
    check: string,
    file: string | undefined,
    read: (file: string) => Promise<Value>,
  ): Promise<Value | undefined> => {
    try {
      return file === undefined ? undefined : await read(file);
    } catch (error) {
      findings.push(
        failure(check, `${file}: ${messageOf(error)}`, 'Check the path, and that the file holds this kind of key.'),
      );
      return undefined;
    }
  };
  const signing = await load('keys.signing', flags.signingKey, async (file) =>
    parseSigningKey(decodeText(await readFile(file)).text),
  );
  const hub = await load('keys.hub', flags.hubKeys, async (file) =>
    parseKeyList(decodeText(await readFile(file)).text),
  );
  const ageRecipients = await load('keys.age', flags.ageKeyFile, async (file) =>
    Promise.all((await readIdentities(file)).map(recipientOf)),
  );
  return { signing, hub, ageRecipients, findings: [...findings, ...(await checkModes(flags))] };
}

/**
 * Warns of key files that every user can read or replace. Group access is allowed, because a pod reads a mounted Secret
 * through its `fsGroup`.
 */
async function checkModes(flags: DoctorFlags): Promise<Finding[]> {
  if (process.platform === 'win32') return [];
  const { signingKey, ageKeyFile, sshKeyFile, githubAppKeyFile, tokenFile, hubKeys } = flags;
  const secret = [signingKey, ageKeyFile, sshKeyFile, githubAppKeyFile, tokenFile];
  const findings: Finding[] = [];
  for (const file of new Set([...secret, hubKeys].filter((each) => each !== undefined))) {
    const mode = ((await stat(file).catch(() => undefined))?.mode ?? 0) & 0o777;
    if (!(mode & (secret.includes(file) ? 0o006 : 0o002))) continue;
    const message = `${file} has mode ${mode.toString(8)}, so any user can ${mode & 0o002 ? 'replace' : 'read'} it.`;
    findings.push(
      warning('keys.mode', message, "Run chmod 600 on the file. In a pod, set the volume's defaultMode to 0440."),
    );
  }
  return findings;
}

export async function checkKeys(inspection: Inspection, keys: KeyFiles): Promise<Finding[]> {
  const { cluster } = inspection.flags;
  const found =
    cluster === undefined
      ? [hubSigning(inspection, keys), unlistedAgents(inspection), await hubAge(inspection, keys)]
      : [agentSigning(inspection, keys), workSignature(inspection, keys, cluster), await agentAge(inspection, keys)];
  return [...keys.findings, ...found.filter((each) => each !== undefined)];
}

const unsigned = (role: 'hub' | 'agent'): Finding =>
  warning(
    'keys.signing',
    `The ${role} runs unsigned, so its commits cannot be told from forged ones.`,
    `Give the ${role} a --signing-key.`,
  );
const FROM_SOURCE = "Run doctor with the source repository as --repo, and this agent's key files.";

function hubSigning({ flags, tips, store }: Inspection, { signing, hub = [] }: KeyFiles): Finding | undefined {
  const tip = tips.get(LEDGER_REF);
  const ledger = tip === undefined ? undefined : store.read(tip).data;
  if (flags.signingKey === undefined) {
    if (!ledger || distrust(ledger, [])?.reason === 'Unsigned') return unsigned('hub');
    return failure(
      'keys.signing',
      'The ledger is signed, and this hub has no key.',
      'Give the hub the --signing-key of the fleet.',
    );
  }
  if (!signing) return undefined;
  if (!ledger) return ok('keys.signing', 'The signing key can be used. There is no ledger yet.');
  if (!distrust(ledger, [signing.publicKey])) return ok('keys.signing', 'The signing key signed the ledger.');
  const untrusted = distrust(ledger, hub);
  if (!untrusted)
    return ok('keys.signing', 'A key in --hub-keys signed the ledger. This hub will sign it again with its own key.');
  const fix = `If that is an earlier key of yours, add it to --hub-keys. If signing is new, check the ledger and run "gitmada hub --trust-ledger ${tip}".`;
  return failure('keys.signing', `The hub would refuse the ledger. ${untrusted.message}`, fix);
}

/** A cluster of the gateway has a check of its own, since it cannot report at all without a key. */
function unlistedAgents({ source }: Inspection): Finding | undefined {
  const clusters = source?.clusters.filter((each) => stateRepoOf(each, source.fleet) !== GATEWAY_REPO) ?? [];
  const unlisted = clusters.filter((each) => !agentKeysOf(each)).map(({ name }) => name);
  if (unlisted.length === 0) return undefined;
  const fix = `List each agent's public key in its Cluster's ${ANNOTATIONS.agentKeys}.`;
  return warning(
    'keys.agents',
    `Whoever can write to the repository can forge the status of ${listNames(unlisted)}.`,
    fix,
  );
}

async function hubAge({ flags, source }: Inspection, { ageRecipients }: KeyFiles): Promise<Finding | undefined> {
  if (!source?.encrypted?.length || (flags.ageKeyFile !== undefined && !ageRecipients)) return undefined;
  const [problem] = await (await HubAgeKeys.read(flags.ageKeyFile)).check(source);
  if (!problem) return ok('keys.age', 'The age key opens every SOPS file of the source.');
  return failure('keys.age', formatDiagnostic(problem), 'Give --age-key-file a key that the file is encrypted to.');
}

function agentSigning({ flags, cluster, gateway }: Inspection, { signing }: KeyFiles): Finding | undefined {
  // The sign-in has tested the key.
  if (gateway) return undefined;
  const listed = cluster && agentKeysOf(cluster);
  if (flags.signingKey === undefined) {
    if (!listed) return unsigned('agent');
    return failure(
      'keys.signing',
      'The Cluster lists keys, so the hub ignores unsigned reports.',
      'Give the agent its --signing-key.',
    );
  }
  if (!signing) return undefined;
  if (!cluster)
    return skipped(
      'keys.signing',
      'The signing key was not checked against the keys that the Cluster lists, because doctor did not find the Cluster.',
      FROM_SOURCE,
    );
  if (listed?.includes(signing.publicKey)) return ok('keys.signing', 'The Cluster lists the signing key.');
  const fix = `Add to the Cluster's ${ANNOTATIONS.agentKeys}: ${signing.publicKey}`;
  return listed
    ? failure('keys.signing', 'The Cluster lists other keys, so the hub ignores reports signed with this one.', fix)
    : warning('keys.signing', 'The Cluster lists no key, so its reports are not verified.', fix);
}

function workSignature({ flags, tips, store }: Inspection, { hub }: KeyFiles, cluster: string): Finding | undefined {
  if (flags.hubKeys === undefined) {
    const message = 'Whoever can write to the work branch controls this cluster.';
    return warning('keys.hub', message, "Give the agent the hub's public keys in --hub-keys.");
  }
  const tip = tips.get(workRef(cluster));
  if (!hub || tip === undefined) return undefined;
  const untrusted = distrust(store.read(tip).data, hub);
  if (!untrusted) return ok('keys.hub', 'A key in --hub-keys signed the work branch.');
  const fix =
    'Check that the hub has a --signing-key, and that --hub-keys has its public key. Do not trust a key just because a commit names it.';
  return failure('keys.hub', `The agent would refuse its work branch. ${untrusted.message}`, fix);
}

async function agentAge(
  { flags, cluster, work }: Inspection,
  { ageRecipients }: KeyFiles,
): Promise<Finding | undefined> {
  if (flags.ageKeyFile !== undefined && !ageRecipients) return undefined;
  const fix = ageRecipients
    ? `Add to the Cluster's ${ANNOTATIONS.ageRecipients}: ${ageRecipients.join(',')}`
    : "Give the agent this cluster's --age-key-file.";
  const sealed = [...(work?.works.values() ?? [])]
    .map((file) => file.work.manifest)
    .filter((each) => SEALED_FIELD in each);
  for (const manifest of sealed) {
    try {
      await unseal(manifest, flags.ageKeyFile);
    } catch (error) {
      return failure('keys.age', `${manifest.kind} ${manifest.metadata.name}: ${messageOf(error)}`, fix);
    }
  }
  if (sealed.length > 0) return ok('keys.age', 'The age key opens every sealed Secret of the work branch.');
  return agentAgeIsListed(cluster, ageRecipients, fix);
}

/** With no sealed Secret to decrypt, compares the agent's age keys with those that its Cluster lists. */
function agentAgeIsListed(
  cluster: Cluster | undefined,
  ageRecipients: KeyFiles['ageRecipients'],
  fix: string,
): Finding | undefined {
  if (!cluster)
    return (
      ageRecipients &&
      skipped('keys.age', 'The age key cannot be tested yet: no Secret is sealed for this cluster.', FROM_SOURCE)
    );
  const listed = recipientsOf(cluster);
  if (ageRecipients?.some((each) => listed.includes(each))) return ok('keys.age', 'The Cluster lists the age key.');
  if (listed.length > 0) return failure('keys.age', 'The agent has none of the age keys that the Cluster lists.', fix);
  return (
    ageRecipients && warning('keys.age', 'The Cluster lists no age key, so it cannot receive encrypted Secrets.', fix)
  );
}
