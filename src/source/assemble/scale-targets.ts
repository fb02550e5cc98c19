import { type Diagnostic, errorAt, warningAt } from '../../api/diagnostics.js';
import { type ResourceRef, describeResource, refOf } from '../../api/kubernetes/identity.js';
import type { CronScaler } from '../../api/source/rollout.js';
import type { WrittenScaler } from '../../api/source/schemas/cron-scaler.js';
import type { Template } from '../../api/source/source.js';
import { groupBy } from '../../base/collections.js';

const nameKeyOf = ({ kind, namespace, name }: Omit<ResourceRef, 'apiVersion'>): string =>
  `${kind}/${namespace}/${name}`;

/**
 * Fills in each CronFederatedHPA target that lacks an `apiVersion`, from the one object of that kind and name in the
 * same namespace.
 */
export function resolveScaleTargets(
  written: readonly WrittenScaler[],
  templates: readonly Template[],
): { scalers: CronScaler[]; diagnostics: Diagnostic[] } {
  const searched = written.some(({ target }) => target.apiVersion === undefined) ? templates : [];
  const byName = groupBy(
    searched.map(({ variants }) => refOf(variants[0].manifest)),
    nameKeyOf,
  );
  const diagnostics: Diagnostic[] = [];
  const scalers = written.flatMap((scaler) => {
    const { name, target, location } = scaler;
    const versions = target.apiVersion
      ? [target.apiVersion]
      : byName.get(nameKeyOf(target))?.map((ref) => ref.apiVersion);
    const [apiVersion, another] = versions ?? [];
    if (apiVersion && !another) return [{ ...scaler, target: { ...target, apiVersion } }];
    const subject = `CronFederatedHPA ${name} targets ${describeResource(target)}`;
    diagnostics.push(
      another
        ? errorAt(
            location,
            'AmbiguousTarget',
            `${subject}, and the source has an object of that kind and name in both ${apiVersion} and ${another}. Add apiVersion to scaleTargetRef.`,
          )
        : warningAt(location, 'UnknownWorkload', `${subject}, which is not in the source. Correct or remove it.`),
    );
    return [];
  });
  return { scalers, diagnostics };
}
