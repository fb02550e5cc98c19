// Decides which render of a Chart one cluster gets, from the render that it was last given.
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { stringAt } from '../../../base/json.js';
import type { ReleasedObjects } from '../../build/context.js';
import { idOf } from '../../build/stored-values.js';
import type { Capabilities } from '../capabilities.js';
import { accumulated, customApisOf, definedKindsOf, isRemovedKind, withApis, withoutKinds } from './capabilities.js';
import { closest } from './evidence.js';
import { keptByUpgrade, keptObjects, withKeptObjects } from './kept.js';
import {
  type GoodRender,
  type Release,
  type Render,
  type RenderContext,
  type RenderedRelease,
  isGood,
  isRendered,
  isTransient,
} from './model.js';
import type { Renderer } from './renderer.js';
import { isRecord, recordIn, revisionOf, templatesOf } from './templates.js';

export interface ClusterFacts {
  /** The cluster's release in the ledger. */
  readonly known?: Release;
  /** Its releases in the Rollouts' last completed revisions. */
  readonly past: readonly Release[];
  /** With the CRDs that the source places on the cluster. Undefined until the cluster has reported. */
  readonly capabilities?: Capabilities;
  /** Undefined if the cluster has no Work of the Chart. */
  readonly released?: ReleasedObjects;
  /** The kinds, as `Kind.group`, that the cluster gets from this Chart's own CRDs. */
  readonly ownKinds: ReadonlySet<string>;
  readonly isNewCommit: boolean;
}

export async function nextRelease(renderer: Renderer, facts: ClusterFacts): Promise<Release> {
  const { known, released, isNewCommit } = facts;
  if (!released) return freshInstall(renderer, facts);
  const running = runningRelease(renderer, facts, released);
  if (!running) return adopt(renderer, facts, released);

  const current = isRendered(known) && known.inputs === renderer.inputs ? known : undefined;
  // The earlier release is needed only while the cluster may still run it. Dropping it is not worth a push of its own.
  if (running === current) return refresh(renderer, facts, isNewCommit ? { ...current, before: undefined } : current);
  // An upgrade is on its way to the cluster. A cluster that joined during a Rollout may have no upgrade rendered yet.
  if (current?.before) return refresh(renderer, facts, current);
  // The change was reverted before it reached the cluster.
  if (running.inputs === renderer.inputs) return refresh(renderer, facts, { ...running, before: undefined });
  const next = released.isInstalled ? upgradeFrom(running, renderer, facts) : begin(renderer, facts, {});
  return { ...(await next), before: { ...running, before: undefined } };
}

async function upgradeFrom(running: RenderedRelease, renderer: Renderer, facts: ClusterFacts): Promise<Release> {
  const next = await begin(renderer, facts, { isUpgrade: true, previous: withKeptObjects(running, renderer) });
  return isRendered(next) ? { ...next, kept: await keptByUpgrade(running, next, renderer) } : next;
}

const manifestsOf = (release: RenderedRelease, renderer: Renderer): Manifest[] =>
  templatesOf(release, renderer).templates.map(({ manifest }) => manifest);

function closestRelease(
  releases: readonly RenderedRelease[],
  renderer: Renderer,
  { manifests }: ReleasedObjects,
): RenderedRelease | undefined {
  return closest(
    releases.map((value) => ({ value, manifests: manifestsOf(value, renderer) })),
    manifests,
  );
}

/** The release that the cluster's Works came from. That is not the newest one while a gate holds that back. */
function runningRelease(
  renderer: Renderer,
  { known, past }: ClusterFacts,
  released: ReleasedObjects,
): RenderedRelease | undefined {
  const candidates = [known, known?.before, ...past].filter(isRendered);
  const distinct = candidates.filter((each, at) => candidates.findIndex(({ inputs }) => inputs === each.inputs) === at);
  return closestRelease(distinct, renderer, released);
}

/** A cluster without Works of the Chart has nothing to lose, so its render follows its capabilities as they are. */
async function freshInstall(renderer: Renderer, facts: ClusterFacts): Promise<Release> {
  const { known, capabilities } = facts;
  const { inputs } = renderer;
  if (known?.inputs === inputs && known.render && !known.failed && !known.render.isUpgrade && !known.render.previous) {
    const seen = await renderer.visible(capabilities);
    if (idOf(seen) === idOf(known.seen)) return { inputs, render: known.render, seen };
  }
  return begin(renderer, facts, {});
}

/** The first render of these inputs for the cluster. */
async function begin(renderer: Renderer, facts: ClusterFacts, context: RenderContext): Promise<Release> {
  const { inputs } = renderer;
  if (!facts.capabilities && (await renderer.traits()).readsCapabilities) return { inputs };
  const seen = await renderer.visible(facts.capabilities);
  const render = await renderKeepingKinds(renderer, { ...context, capabilities: seen }, facts.ownKinds);
  return isGood(render) ? { inputs, render, seen } : { inputs, failed: render };
}

/**
 * Some charts render a CRD only if the cluster lacks it. Such a chart would drop its CRD as soon as the cluster serves
 * it, and add it again once it is deleted. So it is not told about the CRDs that it would drop.
 */
async function renderKeepingKinds(
  renderer: Renderer,
  context: RenderContext,
  ownKinds: ReadonlySet<string>,
): Promise<Render> {
  const lostIn = ({ output }: GoodRender): Set<string> => {
    const defined = new Set(definedKindsOf(renderer.read(output).templates.map(({ manifest }) => manifest)));
    return new Set([...ownKinds].filter((kind) => !defined.has(kind)));
  };
  const render = await renderer.render(context);
  if (!isGood(render) || !context.capabilities || lostIn(render).size === 0) return render;
  const again = await renderer.render({ ...context, capabilities: withoutKinds(context.capabilities, lostIn(render)) });
  return isTransient(again) || (isGood(again) && lostIn(again).size < lostIn(render).size) ? again : render;
}

/** Follows a change of the cluster's capabilities. No commit asked for that, so it runs no hook and deletes nothing. */
async function refresh(renderer: Renderer, facts: ClusterFacts, release: RenderedRelease): Promise<Release> {
  const { capabilities, ownKinds } = facts;
  const seen = await renderer.visible(capabilities && accumulated(release.seen, capabilities));
  if (!capabilities || !seen) return release;
  if (idOf(seen) === idOf(release.seen)) return { ...release, failed: undefined };
  const { isUpgrade, previous } = release.render;
  const render = await renderKeepingKinds(renderer, { isUpgrade, previous, capabilities: seen }, ownKinds);
  if (!isGood(render)) return { ...release, failed: render };

  const first = release.hooksFrom ?? release.render;
  const hooksFrom = revisionIn(first, renderer) === revisionIn(render, renderer) ? undefined : first;
  const kept = keptObjects(release, render, renderer, (manifest) => !isRemovedKind(manifest, capabilities));
  return { ...release, render, seen, hooksFrom, kept, failed: undefined };
}

const revisionIn = ({ output }: GoodRender, renderer: Renderer): string | undefined =>
  revisionOf(recordIn(output, renderer)?.manifest);

/**
 * The cluster has Works of the Chart, and the ledger does not say from which render. Either gitmada 0.1.0 made them,
 * or the ledger was lost. Finds the render that changes them least, and that runs no hook again.
 */
async function adopt(renderer: Renderer, given: ClusterFacts, released: ReleasedObjects): Promise<Release> {
  const capabilities = given.capabilities && withApis(given.capabilities, customApisOf(released.manifests));
  const facts = { ...given, capabilities };
  // While the cluster is held, remember the inputs that its Works may have come from.
  const inputs = given.known?.inputs ?? renderer.inputs;
  const install = await begin(renderer, facts, {});
  if (!isRendered(install)) return { ...install, inputs };
  const upgrade = released.isInstalled ? await upgradeFrom(install, renderer, facts) : install;
  const changed = isRendered(upgrade) ? upgrade : { ...upgrade, inputs };
  if (inputs !== renderer.inputs || isTransient(upgrade.failed)) return changed;

  const record = released.manifests.find((manifest) => isRecord(manifest, renderer.chart));
  const revision = revisionOf(record);
  const candidates = [install, upgrade].filter(isRendered);
  const matching = candidates.filter(({ render }) => revisionIn(render, renderer) === revision);
  const match = closestRelease(matching, renderer, released);
  if (match) return match;
  const plain = await renderer.render({ usesHelmDefaults: true });
  if (isTransient(plain)) return { inputs, failed: plain };
  const likeliest = closestRelease(candidates, renderer, released) ?? install;
  if (isGood(plain) && revisionIn(plain, renderer) === revision) return { ...likeliest, hooksFrom: plain };
  const recovered = { revision, jobs: stringAt(record, 'data', 'jobs') };
  return stringAt(record, 'data', 'inputs') === inputs ? { ...likeliest, recovered } : changed;
}
