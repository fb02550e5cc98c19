import type { GoodRender, Release } from './model.js';
import type { Renderer } from './renderer.js';

/**
 * Encrypting a values file again changes a Chart's inputs, and no value. That is no upgrade, so such a release is taken
 * as one of the new inputs.
 */
export async function withCurrentCiphertext(release: Release, renderer: Renderer): Promise<Release> {
  const { inputs } = renderer;
  const { render, hooksFrom, kept } = release;
  const before = release.before && (await withCurrentCiphertext(release.before, renderer));
  const isSame =
    release.inputs !== inputs &&
    render?.plainInputs !== undefined &&
    render.plainInputs === (await renderer.plainInputs());
  if (!isSame) return before === release.before ? release : { ...release, before };
  const current = (each: GoodRender): GoodRender => renderer.caches.values.intern({ ...each, inputs });
  return {
    ...release,
    inputs,
    render: current(render),
    hooksFrom: hooksFrom && current(hooksFrom),
    kept: kept?.map((each) => ({ ...each, render: current(each.render) })),
    failed: undefined,
    before,
  };
}
