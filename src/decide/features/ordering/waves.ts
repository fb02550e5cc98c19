// Reconciles sync waves and dependencies with the agent's own stages, in which Namespaces, CRDs and configuration go
// before the objects that use them.
import { type Diagnostic, warningAt } from '../../../api/diagnostics.js';
import { syncWaveOf } from '../../../api/kubernetes/depends-on.js';
import { type ResourceKey, describeKey, groupKindOf, keyOf } from '../../../api/kubernetes/identity.js';
import { type Wave, compareWaves, describeWave } from '../../../api/protocol/order.js';
import { groupBy } from '../../../base/collections.js';
import { dependencies } from '../../../kinds/dependencies.js';
import { definedKind } from '../../../kinds/scope.js';
import { cachedPerObject } from '../../model/derived.js';
import { type OrderNode } from './nodes.js';

type NodesByKey = ReadonlyMap<ResourceKey, readonly OrderNode[]>;

/** An Ingress can do without its Secret for a while, which often comes only because of the Ingress. */
const referencesOf = cachedPerObject((manifests: OrderNode['manifests']): ResourceKey[] => {
  const [{ kind, metadata }] = manifests;
  const named = kind === 'Ingress' ? [] : manifests.flatMap(dependencies);
  const keys = named.flatMap(({ name, ...rest }) => (name ? [keyOf({ ...rest, name })] : []));
  return [...new Set([...(metadata.namespace ? [`/Namespace//${metadata.namespace}`] : []), ...keys])];
});

/** Takes the waves from the nodes of each unit that has only one, and returns the first wave of the other units. */
function dropSingleWaves(nodes: readonly OrderNode[]): Map<string, Wave> {
  const firsts = new Map<string, Wave>();
  for (const members of groupBy(nodes, ({ wave }) => wave?.unit).values()) {
    const waves = members.flatMap(({ wave }) => wave ?? []);
    const first = waves.reduce((a, b) => (a && compareWaves(a, b) <= 0 ? a : b), waves[0]);
    if (first && waves.some((wave) => compareWaves(wave, first) > 0)) firsts.set(first.unit, first);
    else for (const member of members) [member.soleWave, member.wave] = [member.wave, undefined];
  }
  return firsts;
}

/** Settles each node's `wave` and `uses`. Warns of each object that has to go earlier than its wave says. */
export function settleWaves(nodes: readonly OrderNode[], byKey: NodesByKey): Diagnostic[] {
  const firsts = dropSingleWaves(nodes);
  const mayWait = ({ needs, cliUtilsNeeds, problem, wave }: OrderNode): boolean =>
    needs.length + cliUtilsNeeds.length > 0 ||
    problem !== undefined ||
    (wave !== undefined && compareWaves(wave, firsts.get(wave.unit) ?? wave) > 0);
  const waiting = new Set(nodes.filter(mayWait).map(({ key }) => key));
  const definitions = new Map<string, ResourceKey>(
    nodes.flatMap(({ key, manifests: [manifest] }) => {
      const defined = waiting.has(key) ? definedKind(manifest) : undefined;
      return defined ? [[`${defined.kind}.${defined.group}`, key] as const] : [];
    }),
  );

  const moved = new Map<OrderNode, { from: Wave; user: OrderNode }>();
  for (const user of nodes) {
    const keys = [...referencesOf(user.manifests), definitions.get(groupKindOf(user.manifests[0])) ?? ''];
    user.uses = keys.filter((key) => waiting.has(key));
    for (const used of user.uses.flatMap((key) => byKey.get(key) ?? [])) {
      const [early, late] = [user.wave, used.wave];
      if (!early || early.unit !== late?.unit || compareWaves(early, late) >= 0) continue;
      moved.set(used, { from: moved.get(used)?.from ?? late, user });
      used.wave = { ...early, isPassive: true };
    }
  }
  // That a hook needs a Namespace or a ServiceAccount which has no wave is usual, and nothing that anyone asked for.
  const contradicted = [...moved].filter(
    ([used, { from, user }]) => from.phase === user.wave?.phase || syncWaveOf(used.manifests[0]) !== undefined,
  );
  const warnings = contradicted.map(([{ key, variant, wave }, { from, user }]) => {
    const message = `${describeKey(key)} is applied in ${describeWave(wave ?? from)} and not in ${describeWave(from)}, because ${describeKey(user.key)} needs it. Give the two the same argocd.argoproj.io annotations for wave and hook.`;
    return [message, warningAt(variant?.location, 'OrderIgnored', message)] as const;
  });
  return [...new Map(warnings).values()];
}
