import { armor } from '../loading/age.js';
import { GENERATED_MARK } from '../loading/helm.js';
import type { Write } from '../model/cluster.js';
import { PLAIN_MARK, SECRET_MARK, passwordOf, recipientOf } from '../world/keys.js';
import type { Site } from '../world/site.js';
import { REVISION, type Source, homeOf, wants } from '../world/source.js';
import type { World } from '../world/world.js';
import { type Journal, type Release, isAgent } from './journal.js';

/** The base64 forms of the text, for each of the three byte offsets at which it can start. */
const encodings = (text: string) => [0, 1, 2].map((shift) => btoa('x'.repeat(shift) + text).slice(4, -4));
/** The forms in which a secret could leak. Secret values are base64 already, and a bug might encode them twice. */
const formsOf = (mark: string) => [mark, ...encodings(mark), ...encodings(btoa(mark))];
const ENCRYPTED = formsOf(SECRET_MARK);
const GENERATED = formsOf(GENERATED_MARK);
const NOT_GENERATED = [...ENCRYPTED, ...formsOf(PLAIN_MARK)];
const ANY = [...NOT_GENERATED, ...GENERATED];

const hasNeighbour = (source: Source, cluster: string) =>
  source.clusters.some((other) => other !== cluster && homeOf(source, other) === 'git');

/**
 * Checks that a secret value is readable only in its Secret, on a cluster where the Secret was placed. A value that is
 * unencrypted in the source may also appear where only readers of the source, or its own cluster, can see it.
 */
export function checkSecrets(world: World, journal: Journal): void {
  if (!world.hasSecrets) return;
  const { keyless, stateRepo } = world.history.setup;
  const search = (text: string, where: string, forms = ANY) => {
    const unbroken = text.replace(/\s+/g, '');
    if (forms.some((form) => unbroken.includes(form)))
      world.violate('secrets', `A secret value is readable in ${where}`);
  };
  world.on('log', (text: string) => search(text, 'a log or an event'));
  for (const repository of world.repositories) {
    const mayHoldPlain = repository === world.repository || keyless !== undefined;
    repository.onObject(({ actor, type, data }) =>
      search(
        data.toString('latin1'),
        `a ${type} that ${actor} pushed`,
        mayHoldPlain && !isAgent(actor) ? [...ENCRYPTED, ...GENERATED] : ANY,
      ),
    );
  }

  journal.on('release', ({ cluster, decision, works }: Release) => {
    for (const [key, { manifest }] of works) {
      const recipients = armor.decode(manifest.sealedData ?? '').match(/age1\w+/g) ?? [];
      if (manifest.sealedData && recipients.length === 0) world.violate('secrets', `${key} is sealed to nobody`);
      // Recovery reads a Chart's values back with the hub's key.
      const readers = manifest.metadata.annotations?.['gitmada.io/chart'] ? [cluster, 'hub'] : [cluster];
      if (recipients.some((recipient) => !readers.map(recipientOf).includes(recipient)))
        world.violate('secrets', `Another cluster's key can decrypt ${key} on the work branch of ${cluster}`);
      if (manifest.kind !== 'Secret') continue;
      if (manifest.sealedData && world.sites.get(cluster).appAt(key).plain) world.count('plain Secrets sealed');
      if (cluster !== keyless) search(JSON.stringify(manifest), `${key} on the work branch of ${cluster}`);
      else if (stateRepo && !world.branches.isOnGateway(cluster) && hasNeighbour(decision.source, cluster))
        search(JSON.stringify(manifest), `${key} on the work branch of ${cluster}, which other clusters can read`);
    }
  });

  journal.on('write', ({ actor, verb, key, after }: Write, site: Site) => {
    if (!after || !isAgent(actor)) return;
    const mayHoldGenerated = after.kind === 'Pod' || after.metadata.annotations?.['gitmada.io/chart'];
    if (after.kind !== 'Secret')
      return search(JSON.stringify(after), `${key} on ${site.name}`, mayHoldGenerated ? NOT_GENERATED : ANY);
    if (verb !== 'apply') return;
    world.count('Secrets applied');
    if (!journal.decisions.some(({ source }) => wants(source, after.metadata.name, site.name) !== 'no'))
      world.violate('secrets', `${key} reached ${site.name}, where it was never placed`);
    if (
      atob(after.data.password) !== passwordOf({ ...site.appAt(key), revision: after.metadata.annotations[REVISION] })
    )
      world.violate('secrets', `${key} on ${site.name} differs from the value that its revision has in the source`);
  });
}
