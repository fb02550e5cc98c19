// Several Charts, or a Chart and a file, may define one object. Each of those users is scheduled as a resource of its
// own, under its own policy, and the results are joined into one binding in which each cluster has one Work.
import { type Diagnostic, warningAt } from '../../../api/diagnostics.js';
import { type ResourceKey, describeResource } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf, mergeGroups, restrictGroups } from '../../../api/ledger/cluster-set.js';
import type { Binding, BindingUser, Claim, Ledger, Schedule } from '../../../api/ledger/ledger.js';
import { valuesIdsIn } from '../../../api/protocol/work-contents.js';
import { chartOf, isDeleteHook, isHelmHook } from '../../../api/source/chart.js';
import type { Template, Variant } from '../../../api/source/source.js';
import { groupBy } from '../../../base/collections.js';
import { compareText } from '../../../base/json.js';
import type { PolicyIndex } from '../../../scheduler/claim.js';
import type { PassContext } from '../../model/context.js';
import { cachedPerObject } from '../../model/derived.js';
import { primaryManifest } from '../../model/manifests.js';
import type { RenderedGroup, ResourcePlacement } from '../../model/placement.js';
import { renderError } from '../../model/render-errors.js';
import type { StageEffects } from '../../model/stage.js';
import { suspendedAmong } from '../../model/suspension.js';
import { claimOfRemoved } from '../../place/claims.js';
import { contentOf, userOf, worksOf } from './users.js';

/** One template for each user. The first keeps the object's key, so that dependencies find it. */
const partsOf = cachedPerObject((template: Template): Template[] => {
  if (!template.isShared) return [template];
  const isLast = ([variant]: Variant[]): number => Number(variant !== undefined && isDeleteHook(variant.manifest));
  return [...groupBy(template.variants, ({ manifest }) => userOf(manifest))]
    .sort(([a, ofA], [b, ofB]) => isLast(ofA) - isLast(ofB) || compareText(a, b))
    .map(([user, variants], index) => ({
      key: index === 0 ? template.key : `${template.key} ${user}`,
      variants: variants as [Variant, ...Variant[]],
    }));
});

/** The templates that have several users, or had them in the last decision. */
function sharedTemplates({ source, ledger }: PassContext): Template[] {
  return [...source.templates.values()].filter(({ key, isShared }) => isShared ?? ledger.bindings.get(key)?.users);
}

/** The context for placement, in which each user of a shared object has a template and a binding of its own. */
export function splitByUser(context: PassContext): PassContext {
  const shared = sharedTemplates(context);
  if (shared.length === 0) return context;
  const { source, ledger } = context;
  const [templates, bindings] = [new Map(source.templates), new Map(ledger.bindings)];
  for (const template of shared) {
    const whole = ledger.bindings.get(template.key);
    for (const part of partsOf(template)) {
      templates.set(part.key, part);
      const own = whole && bindingOfUser(whole, userOf(primaryManifest(part)));
      if (own) bindings.set(part.key, own);
      else if (template.isShared) bindings.delete(part.key);
    }
  }
  return { ...context, source: { ...source, templates }, ledger: { ...ledger, bindings } };
}

/** A binding lists its users only while it has several. Otherwise, as after a recovery, its Works say whose they are. */
function bindingOfUser({ users, ...whole }: Binding, user: string): Binding | undefined {
  const listed = users?.find(({ name }) => name === user);
  const clusters = clustersOf([...worksOf(whole.released, user), ...(listed?.schedule?.assignments ?? [])]);
  if (!listed && clusters.size === 0) return undefined;
  const { template, claim, schedule, evictions, unhealthy } = listed ?? whole;
  return {
    ...whole,
    ...{ template, claim, evictions, unhealthy },
    schedule: schedule && { ...schedule, assignments: restrictGroups(schedule.assignments, clusters) },
    target: restrictGroups(whole.target, clusters),
    released: restrictGroups(whole.released, clusters),
  };
}

/** Undoes `splitByUser`, whose argument `context` is. */
export function joinUsers(
  placements: ReadonlyMap<ResourceKey, ResourcePlacement>,
  context: PassContext,
  policies: PolicyIndex,
): ReadonlyMap<ResourceKey, ResourcePlacement> {
  const shared = sharedTemplates(context);
  if (shared.length === 0) return placements;
  const joined = new Map(placements);
  for (const template of shared) {
    const parts = partsOf(template).flatMap(({ key }) => placements.get(key) ?? []);
    for (const { key } of parts.slice(1)) joined.delete(key);
    joined.set(template.key, join(template, parts, context, policies));
  }
  return joined;
}

/** A user that has left the source is dropped from a binding in the pass after its last Work has gone. */
export function reviewSharing({ bindings }: Ledger): StageEffects {
  return { rerun: [...bindings.values()].some(({ users }) => users?.some(({ template }) => template === undefined)) };
}

const nameOf = ({ template }: ResourcePlacement): string => userOf(primaryManifest(template));

function join(
  template: Template,
  parts: readonly ResourcePlacement[],
  context: PassContext,
  policies: PolicyIndex,
): ResourcePlacement {
  const last = context.ledger.bindings.get(template.key);
  const lead = (parts.find(({ claim }) => claim) ?? parts[0]) as ResourcePlacement;
  const { rendered, diagnostics, given } = chooseWorks(parts, last, context);
  const placed = clustersOf(rendered);
  const users = parts.map((part): BindingUser => {
    const { claim, schedule, evictions, unhealthy } = part;
    return { name: nameOf(part), template: part.templateDigest, claim, schedule, evictions, unhealthy };
  });
  // A user that has left the source stays listed while its Works remain, because its policy may suspend their deletion.
  for (const { name, claim } of last?.users ?? []) {
    const released = worksOf(last?.released ?? [], name).filter(({ clusters }) => clusters.minus(placed).size > 0);
    if (last && released.length > 0 && !users.some((each) => each.name === name))
      users.push({ name, claim: claimOfRemoved({ ...last, released, claim }, policies) });
  }
  const evictions = mergeGroups(
    parts.flatMap((part) => part.evictions ?? []).map((each) => ({ ...each, clusters: each.clusters.minus(placed) })),
  );
  const unhealthy = mergeGroups(parts.flatMap((part) => part.unhealthy ?? []));
  const others = template.variants.filter((variant) => !lead.template.variants.includes(variant));
  return {
    ...lead,
    key: template.key,
    template: { ...template, variants: [...lead.template.variants, ...others] },
    users: users.length > 1 ? users : undefined,
    claim: lead.claim && withSuspensionOf(users, lead.claim, last),
    schedule: jointSchedule(parts, given),
    requiredBy: parts[0]?.requiredBy,
    evictions: evictions.length > 0 ? evictions : undefined,
    unhealthy: unhealthy.length > 0 ? unhealthy : undefined,
    frozen: ClusterSet.union(parts.map(({ frozen }) => frozen)),
    rendered,
    waits: parts.flatMap(({ waits }) => waits),
    diagnostics: [...parts.flatMap((part) => part.diagnostics), ...diagnostics],
  };
}

function jointSchedule(parts: readonly ResourcePlacement[], given: readonly Offer[]): Schedule | undefined {
  const schedules = parts.flatMap(({ schedule }) => schedule ?? []);
  const schedule = schedules.find(({ reason }) => reason === 'Success') ?? schedules[0];
  const assignments = given.flatMap(({ part, clusters }) => restrictGroups(part.schedule?.assignments ?? [], clusters));
  return schedule && { ...schedule, assignments: mergeGroups(assignments) };
}

/** A binding has one claim for the gates. It suspends each cluster on which the policy of a user does. */
function withSuspensionOf(users: readonly BindingUser[], claim: Claim, last: Binding | undefined): Claim {
  if (users.length === 1 || !users.some((user) => user.claim?.spec.suspension)) return claim;
  const suspended = users.map(({ name, claim: own, schedule }) =>
    suspendedAmong(clustersOf([...(schedule?.assignments ?? []), ...worksOf(last?.released ?? [], name)]), own),
  );
  const suspension = { dispatchingOnClusters: { clusterNames: ClusterSet.union(suspended).names } };
  const { policy } = users.find((user) => user.claim?.spec.suspension)?.claim ?? claim;
  return { policy, spec: { ...claim.spec, suspension } };
}

/** Clusters to which one user sends one variant. */
interface Offer {
  readonly part: ResourcePlacement;
  readonly variant: Variant;
  readonly clusters: ClusterSet;
}

/** As with Helm, a definition in `crds/` or a hook gives way to another, and so never clashes. */
const givesWay = ({ isInCrds, manifest }: Variant): boolean =>
  isInCrds === true || isHelmHook(manifest) || isDeleteHook(manifest);

/** Best first. Among equals the user whose Work a cluster has comes first, so that adding a user changes no Work. */
function offersOf(parts: readonly ResourcePlacement[], last: Binding | undefined, { fleet }: PassContext): Offer[] {
  const offers = parts.flatMap((part) => {
    const assigned = clustersOf(part.schedule?.assignments ?? []);
    const current = clustersOf(worksOf(last?.released ?? [], nameOf(part)));
    return part.template.variants.flatMap((variant) => {
      const clusters = clustersOf(part.rendered).intersect(fleet.matching(variant.targetCluster));
      const rank = isDeleteHook(variant.manifest) ? 4 : givesWay(variant) ? 2 : 0;
      return [
        { part, variant, clusters: clusters.intersect(assigned).intersect(current), rank },
        { part, variant, clusters: clusters.intersect(assigned).minus(current), rank: rank + 1 },
        // These clusters get the object only as a dependency of another.
        { part, variant, clusters: clusters.minus(assigned), rank: Infinity },
      ];
    });
  });
  return offers.filter(({ clusters }) => clusters.size > 0).sort((a, b) => Math.sign(a.rank - b.rank) || 0);
}

function chooseWorks(
  parts: readonly ResourcePlacement[],
  last: Binding | undefined,
  context: PassContext,
): { rendered: RenderedGroup[]; diagnostics: Diagnostic[]; given: Offer[] } {
  const given: Offer[] = [];
  const clashes: RenderedGroup[] = [];
  const diagnostics: Diagnostic[] = [];
  for (const offer of offersOf(parts, last, context)) {
    const { part, variant } = offer;
    const assigned = offer.clusters.intersect(clustersOf(part.schedule?.assignments ?? []));
    for (const earlier of given.filter((each) => contentOf(each.variant.manifest) !== contentOf(variant.manifest))) {
      const clusters = earlier.clusters.intersect(assigned).minus(clustersOf(clashes));
      if (clusters.size === 0) continue;
      const twice = `${describeResource(part.resource)} is defined differently for ${clusters.toString()} by ${placeOf(earlier.variant)} and by ${placeOf(variant)}`;
      if (variant.isInCrds) {
        const message = `${twice}. The first is applied. Set skipCRDs on the Chart whose definition you do not want.`;
        diagnostics.push(warningAt(variant.location, 'CrdNotApplied', message));
      } else if (!givesWay(variant)) {
        const hasValues = [earlier.variant, variant].some(({ manifest }) => valuesIdsIn(manifest).length > 0);
        const advice = hasValues
          ? 'An object with generated or encrypted values cannot be shared. Leave'
          : 'Make them equal, leave';
        const message = `${twice}. ${advice} one out (through the Chart's values, or skipCRDs for its crds/ folder), or place them on different clusters.`;
        clashes.push({ clusters, error: renderError(variant.location, 'DuplicateResource', message) });
      }
    }
    given.push({ ...offer, clusters: offer.clusters.minus(clustersOf(given)) });
  }
  const rendered = given.flatMap(({ part, clusters }) =>
    restrictGroups(part.rendered, clusters.minus(clustersOf(clashes))),
  );
  // A frozen user keeps its Works even on a cluster for which it has no variant any more.
  for (const part of parts) {
    const rest = clustersOf(part.rendered).minus(clustersOf([...rendered, ...clashes]));
    rendered.push(...restrictGroups(part.rendered, rest));
  }
  return { rendered: [...rendered, ...clashes], diagnostics, given };
}

function placeOf({ manifest, location }: Variant): string {
  const [chart, line] = [chartOf(manifest), `${location.file}:${location.line}`];
  return chart === undefined ? line : `Chart ${chart} (${line})`;
}
