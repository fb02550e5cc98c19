// The objects that stay in a release although its latest render lacks them.
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { keepMarkOf } from '../../../api/kubernetes/keep-marks.js';
import { isHelmHook, isTemporaryHook } from '../../../api/source/chart.js';
import type { MaskedOutput } from '../masking/masked-output.js';
import { type GoodRender, type Release, type RenderedRelease, isGood } from './model.js';
import type { Renderer } from './renderer.js';
import { isRecord, objectIdOf } from './templates.js';

function ordinaryIn({ output }: GoodRender, renderer: Renderer): Manifest[] {
  const { templates } = renderer.read(output);
  return templates.flatMap(({ manifest }) => (isRecord(manifest, renderer.chart) ? [] : [manifest]));
}

const idsIn = (render: GoodRender, renderer: Renderer): Set<string> =>
  new Set(ordinaryIn(render, renderer).map((manifest) => objectIdOf(manifest, renderer.chart)));

/** Of the objects of a release that its next render lacks, those for which `stays` is true. */
export function keptObjects(
  { render, kept = [] }: RenderedRelease,
  next: GoodRender,
  renderer: Renderer,
  stays: (manifest: Manifest) => boolean,
): Release['kept'] {
  const present = idsIn(next, renderer);
  const left = [{ render, objects: undefined }, ...kept].flatMap((earlier) => {
    const objects = ordinaryIn(earlier.render, renderer)
      .filter(stays)
      .map((manifest) => objectIdOf(manifest, renderer.chart))
      .filter((id) => !present.has(id) && (earlier.objects?.includes(id) ?? true));
    return objects.length > 0 ? [{ render: earlier.render, objects }] : [];
  });
  return left.length > 0 ? left : undefined;
}

const isLeftByHelm = (manifest: Manifest): boolean =>
  keepMarkOf(manifest) !== undefined || (isHelmHook(manifest) && !isTemporaryHook(manifest));

/**
 * An upgrade by Helm deletes no hook, and nothing that is marked to be kept. Charts rely on that when they render a
 * Secret only for an install, or only if `lookup` does not find it. So such an object stays while an install would have it.
 */
export async function keptByUpgrade(
  running: RenderedRelease,
  next: RenderedRelease,
  renderer: Renderer,
): Promise<Release['kept']> {
  const dropped = keptObjects(running, next.render, renderer, isLeftByHelm);
  if (!dropped) return undefined;
  const install = await renderer.render({ capabilities: next.render.capabilities });
  if (!isGood(install)) return dropped;
  const installed = idsIn(install, renderer);
  const stays = (manifest: Manifest): boolean =>
    isLeftByHelm(manifest) && installed.has(objectIdOf(manifest, renderer.chart));
  return keptObjects(running, next.render, renderer, stays);
}

/** What `lookup` finds of a release. */
export function withKeptObjects({ render: { output }, kept }: RenderedRelease, renderer: Renderer): MaskedOutput {
  if (!kept) return output;
  const earlier = kept.flatMap(({ render, objects }) =>
    render.output.objects.filter(({ value }) => objects.includes(objectIdOf(value, renderer.chart))),
  );
  return renderer.caches.values.intern({ ...output, objects: [...output.objects, ...earlier] });
}
