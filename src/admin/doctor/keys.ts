import { readFile, stat } from 'node:fs/promises';
import { unseal } from '../../agent/apply/unseal.js';
import { formatDiagnostic, messageOf } from '../../api/diagnostics.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { agentKeysOf } from '../../api/protocol/cluster-access.js';
import { SEALED_FIELD, recipientsOf } from '../../api/protocol/secrets.js';
import { decodeText } from '../../base/text.js';
import { readIdentities, recipientOf } from '../../crypto/age.js';
import { type PublicKey, type SigningKey, parsePublicKeys, parseSigningKey } from '../../crypto/ssh-keys.js';
import { HubAgeKeys } from '../../secrets/keys.js';
import { LEDGER_REF, workRef } from '../../state/refs.js';
import { distrust } from '../../state/trust.js';
import { type Finding, failure, ok, skipped, some, warning } from './finding.js';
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
  const hub = await load('keys.hub', flags.hubKeys, async (file) => {
    const keys = parsePublicKeys(decodeText(await readFile(file)).text);
    if (keys.length === 0) throw new Error('It lists no key.');
    return keys;
  });
  const ageRecipients = await load('keys.age', flags.ageKeyFile, async (file) =>
    Promise.all((await readIdentities(file)).map(recipientOf)),
  );
  return { signing, hub, ageRecipients, findings: [...findings, ...(await checkModes(flags))] };
}

/** A group may read: that is how a pod's `fsGroup` reaches a mounted Secret. */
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
      warning('keys.mode', message, "Run chmod 600 on it. In a pod, set the volume's defaultMode to 0440."),
    );
  }
  return findings;
}

export async function checkKeys(exam: Inspection, keys: KeyFiles): Promise<Finding[]> {
  const { cluster } = exam.flags;
  const found =
    cluster === undefined
      ? [hubSigning(exam, keys), unlistedAgents(exam), await hubAge(exam, keys)]
      : [agentSigning(exam, keys), workSignature(exam, keys, cluster), await agentAge(exam, keys)];
  return [...keys.findings, ...found.filter((each) => each !== undefined)];
}

const UNSIGNED = warning('keys.signing', 'It runs unsigned.', 'Give it a --signing-key.');
const FROM_SOURCE = "Run doctor with the source repository as --repo, and this agent's key files.";

function hubSigning({ flags, tips, store }: Inspection, { signing, hub = [] }: KeyFiles): Finding | undefined {
  const tip = tips.get(LEDGER_REF);
  const ledger = tip === undefined ? undefined : store.read(tip).data;
  if (flags.signingKey === undefined) {
    if (!ledger || distrust(ledger, [])?.reason === 'Unsigned') return UNSIGNED;
    return failure(
      'keys.signing',
      'The ledger is signed, and this hub has no key.',
      'Give it the --signing-key of the fleet.',
    );
  }
  if (!signing) return undefined;
  if (!ledger) return ok('keys.signing', 'The signing key can be used. There is no ledger yet.');
  if (!distrust(ledger, [signing.publicKey])) return ok('keys.signing', 'The signing key signed the ledger.');
  const doubt = distrust(ledger, hub);
  if (!doubt) return ok('keys.signing', 'A key in --hub-keys signed the ledger. This hub will sign it anew.');
  const mend = `If that is an earlier key of yours, add it to --hub-keys. If signing is new, check the ledger and run "gitmada hub --trust-ledger ${tip}".`;
  return failure('keys.signing', `The hub would refuse the ledger. ${doubt.message}`, mend);
}

function unlistedAgents({ source }: Inspection): Finding | undefined {
  const open = (source?.clusters ?? []).filter((each) => !agentKeysOf(each)).map(({ name }) => name);
  if (open.length === 0) return undefined;
  const mend = `List each agent's public key in its Cluster's ${ANNOTATIONS.agentKeys}.`;
  return warning('keys.agents', `Whoever can write to the repository can forge the status of ${some(open)}.`, mend);
}

async function hubAge({ flags, source }: Inspection, { ageRecipients }: KeyFiles): Promise<Finding | undefined> {
  if (!source?.encrypted?.length || (flags.ageKeyFile !== undefined && !ageRecipients)) return undefined;
  const [problem] = await (await HubAgeKeys.read(flags.ageKeyFile)).check(source);
  if (!problem) return ok('keys.age', 'The age key opens every SOPS file of the source.');
  return failure('keys.age', formatDiagnostic(problem), 'Give --age-key-file a key that the file is encrypted to.');
}

function agentSigning({ flags, cluster }: Inspection, { signing }: KeyFiles): Finding | undefined {
  const listed = cluster && agentKeysOf(cluster);
  if (flags.signingKey === undefined) {
    if (!listed) return UNSIGNED;
    return failure(
      'keys.signing',
      'Its Cluster lists keys, so the hub ignores unsigned reports.',
      'Give it its --signing-key.',
    );
  }
  if (!signing) return undefined;
  if (!cluster)
    return skipped('keys.signing', 'Only the source shows whether its Cluster lists the signing key.', FROM_SOURCE);
  if (listed?.includes(signing.publicKey)) return ok('keys.signing', 'Its Cluster lists the signing key.');
  const mend = `Add to the Cluster's ${ANNOTATIONS.agentKeys}: ${signing.publicKey}`;
  return listed
    ? failure('keys.signing', 'Its Cluster lists other keys, so the hub ignores its reports.', mend)
    : warning('keys.signing', 'Its Cluster lists no key, so its reports are not verified.', mend);
}

function workSignature({ flags, tips, store }: Inspection, { hub }: KeyFiles, cluster: string): Finding | undefined {
  if (flags.hubKeys === undefined) {
    const message = 'Whoever can write to the work branch controls this cluster.';
    return warning('keys.hub', message, "Give it the hub's public keys in --hub-keys.");
  }
  const tip = tips.get(workRef(cluster));
  if (!hub || tip === undefined) return undefined;
  const doubt = distrust(store.read(tip).data, hub);
  if (!doubt) return ok('keys.hub', 'A key in --hub-keys signed the work branch.');
  const mend =
    'Check that the hub has a --signing-key, and that --hub-keys has its public key. Trust no key because a commit names it.';
  return failure('keys.hub', `The agent would refuse its work branch. ${doubt.message}`, mend);
}

async function agentAge(
  { flags, cluster, work }: Inspection,
  { ageRecipients }: KeyFiles,
): Promise<Finding | undefined> {
  if (flags.ageKeyFile !== undefined && !ageRecipients) return undefined;
  const mend = ageRecipients
    ? `Add to the Cluster's ${ANNOTATIONS.ageRecipients}: ${ageRecipients.join(',')}`
    : "Give it this cluster's --age-key-file.";
  const sealed = [...(work?.works.values() ?? [])]
    .map((file) => file.work.manifest)
    .filter((each) => SEALED_FIELD in each);
  for (const manifest of sealed) {
    try {
      await unseal(manifest, flags.ageKeyFile);
    } catch (error) {
      return failure('keys.age', `Secret ${manifest.metadata.name}: ${messageOf(error)}`, mend);
    }
  }
  if (sealed.length > 0) return ok('keys.age', 'The age key opens every sealed Secret of its work branch.');
  if (!cluster)
    return ageRecipients && skipped('keys.age', 'No Secret is sealed to it yet to try the age key on.', FROM_SOURCE);
  const listed = recipientsOf(cluster);
  if (ageRecipients?.some((each) => listed.includes(each))) return ok('keys.age', 'Its Cluster lists the age key.');
  if (listed.length > 0) return failure('keys.age', 'It has none of the age keys that its Cluster lists.', mend);
  return ageRecipients && warning('keys.age', 'Its Cluster lists no age key, so it can get no encrypted Secret.', mend);
}
