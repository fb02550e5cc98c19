import { type Manifest, type ResourceRef, refOf } from '../../api/kubernetes/identity.js';
import type { Token } from '../../api/protocol/secrets.js';
import { digest } from '../../base/json.js';
import { hashObject } from '../../git/objects/codec.js';
import { builtInScope } from '../../kinds/scope.js';
import { BuildError } from '../../source/build/failure.js';
import type { MaskedOutput } from '../../source/helm/masking/masked-output.js';
import { isInstallHook } from '../../source/helm/masking/objects.js';
import { realValuesOf, renderReal } from '../../source/helm/masking/real-values.js';
import { type ChartRender, rendersOf } from '../../source/helm/renders.js';
import type { HelmRequest, RenderedObject } from '../../source/helm/run.js';
import { traitsOf } from '../../source/helm/traits.js';
import { isGenerated } from './fields.js';
import type { Failure, FindRelease, RealRender, RealRenderRequest } from './masked-release.js';

/** Finds a render among those that the loader made. Of several with one values id, it prefers the cluster's own. */
export const findHelmRelease: FindRelease = async (sources, { chart, cluster, id }) => {
  const renders = sources
    .flatMap(rendersOf)
    .filter((each) => each.output.masked?.valuesId === id && `${each.chart.namespace}/${each.chart.name}` === chart);
  const render = renders.find(({ clusters }) => clusters.has(cluster)) ?? renders[0];
  if (!render) return undefined;
  try {
    const request = await render.request();
    return {
      isUpgrade: request.isUpgrade,
      usesLookup: traitsOf(request.inputs, request.values).usesLookup,
      hasGenerated: render.output.masked?.fields.some(isGenerated) ?? false,
      installOnly: installOnlyIn(render.output),
      render: (real) => renderWith(render, request, real),
    };
  } catch (error) {
    if (error instanceof BuildError) return { failure: error.message };
    throw error;
  }
};

function installOnlyIn({ objects, masked }: MaskedOutput): Set<Token> {
  const fields = masked?.fields.filter(({ object }) => isInstallHook(objects[object] as RenderedObject));
  return new Set(fields?.map(({ token }) => token));
}

async function renderWith(
  { output, options, chart }: ChartRender,
  request: HelmRequest,
  state: RealRenderRequest,
): Promise<RealRender | Failure> {
  // A failover may wait for this, so it must not wait for a new commit's builds. The TaskQueue limits these renders.
  const real = await renderReal({ ...request, ...state }, { ...options, queue: (build) => build() }).catch(failureOf);
  if ('failure' in real) return real;
  const found = realValuesOf(output, real, state.previous);
  if ('problem' in found) return { failure: `${found.problem}. Check what the chart looks up.` };
  const refAt = (index: number): ResourceRef => {
    const ref = refOf(output.objects[index]?.value as Manifest);
    return { ...ref, namespace: builtInScope(ref) === 'Cluster' ? undefined : (ref.namespace ?? chart.namespace) };
  };
  const fields = (output.masked?.fields ?? []).map(({ token, object, pointer }) => ({
    token,
    object: refAt(object),
    pointer,
    value: found.values.get(token) ?? null,
  }));
  const files = [...request.inputs.files].map(([path, content]) => [path, hashObject('blob', content)]).sort();
  return { fields, inputs: digest([files, real.valuesDigest]) };
}

/** Helm's error can quote a password that the chart has looked up or generated, so only its place is kept. */
function failureOf(error: unknown): Failure {
  if (!(error instanceof BuildError)) throw error;
  const { code, message, transient } = error.diagnostic;
  if (transient || code === 'MissingAgeKey' || code === 'OutputTooLarge') return { failure: message };
  const template = /\b(?:charts\/[\w./-]+\/)?templates\/[\w./-]+:\d+/.exec(message)?.[0];
  return {
    failure: `Helm fails${template ? ` at ${template}` : ''}, and its message is left out because it may quote a value. Check what that template needs from the Secrets that it looks up.`,
  };
}
