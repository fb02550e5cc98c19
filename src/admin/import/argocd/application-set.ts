import type { SourceLocation } from '../../../api/diagnostics.js';
import { type JsonObject, canonicalJson, objectAt, objectsAt, stringAt, valueAt } from '../../../base/json.js';
import { BuildError } from '../../../source/build/failure.js';

import { mergeValues } from '../../../source/helm/values.js';
import { type Context, fieldsOf } from '../read/context.js';
import type { Fields, Located } from '../read/fields.js';
import type { OwnUrl } from '../read/own-url.js';
import { attempt, reasonOf } from '../read/programs.js';
import { mappingIn, nameOf } from '../read/repository.js';
import type { Target } from '../targets.js';
import type { ArgoClusters } from './clusters.js';
import { Generators } from './generators.js';
import { Templates } from './templates.js';

export interface World {
  readonly context: Context;
  readonly own: OwnUrl;
  readonly clusters: ArgoClusters;
  /** The Applications in the repository that were exported from Argo CD, and so have a status. */
  readonly exported: readonly Located[];
  /** The folders that Applications were taken from. */
  readonly parentFolders: Set<string>;
}

export interface Application extends Located {
  /** Set if its destination is each of some clusters that are not listed in the repository. */
  readonly target?: Target;
  /** The ApplicationSet that made it. */
  readonly set?: string;
  /** The ApplicationSet keeps the objects of an Application that it no longer makes. */
  readonly keep?: boolean;
  readonly holds?: readonly SourceLocation[];
}

export const VARIABLE = /\$\{cluster\.([^{}]*)\}/;

export function sourcesIn(application: JsonObject): JsonObject[] {
  const several = objectsAt(application, 'spec', 'sources');
  return several.length > 0 ? several : [objectAt(application, 'spec', 'source') ?? {}];
}

async function generate(world: World, set: Located, spec: Fields): Promise<Application[]> {
  const templates = new Templates(world.context.programs, spec.boolean('goTemplate') ?? false);
  const generators = new Generators(world, set.value, templates);
  const [template, patch = ''] = [spec.object('template') ?? {}, spec.string('templatePatch')];
  const placeOf: Located['placeOf'] = (path) => set.placeOf(['spec', 'template', ...path]);
  const applications: Application[] = [];
  for (const generator of spec.items('generators')) {
    const [type = ''] = Object.keys(generator.value ?? {}).filter((key) => key !== 'selector');
    const own = withoutBlanks(generator.at(type).object('template') ?? {});
    const before = spec.holds.length;
    const generated = (await generators.run(generator)) ?? [];
    const filled = await templates.render(
      { template: mergeValues(template, own), patch },
      generated.map(({ parameters }) => parameters),
    );
    filled.forEach((each, index) => {
      const changes = mappingIn(each.patch);
      if (!changes) spec.at('templatePatch').hold('does not give a YAML mapping. Correct it, and import again.');
      const value = {
        apiVersion: 'argoproj.io/v1alpha1',
        kind: 'Application',
        ...mergeValues(each.template, changes ?? {}),
      };
      applications.push({ value, placeOf, target: generated[index]?.target, holds: spec.holds.slice(before) });
    });
  }
  return applications;
}

/** A generator's own template must repeat the required fields, and leaves those that it does not change empty. */
function withoutBlanks(template: JsonObject): JsonObject {
  const kept = Object.entries(template).filter(([, value]) => value !== '' && value !== null);
  return Object.fromEntries(
    kept.map(([key, value]) => [key, objectAt(template, key) ? withoutBlanks(value as JsonObject) : value]),
  );
}

/** Whether an ApplicationSet leaves the objects of an Application that it no longer makes. */
export const keepsObjects = (set: JsonObject): boolean =>
  valueAt(set, 'spec', 'syncPolicy', 'preserveResourcesOnDeletion') === true ||
  /^create-(only|update)$/.test(stringAt(set, 'spec', 'syncPolicy', 'applicationsSync') ?? '');

/** The Applications that an ApplicationSet makes. */
export async function expandSet(world: World, set: Located): Promise<Application[]> {
  const fields = fieldsOf(world.context, set);
  const spec = fields.at('spec').skip('goTemplateOptions', 'applyNestedSelectors', 'preservedFields');
  const made = await attempt(() => generate(world, set, spec));
  if (made instanceof BuildError) {
    spec.at('template').hold(`cannot be filled in, so its Applications were left out. ${reasonOf(made)}`);
    return [];
  }
  if (made.length === 0 && fields.holds.length === 0)
    spec.at('generators').report('make no Application from this repository. Check that they make none in Argo CD.');
  spec.at('syncPolicy').skip('preserveResourcesOnDeletion', 'applicationsSync');
  if (canonicalJson(spec.at('strategy').value).includes('RollingSync'))
    spec.at('strategy').report('was not converted. Write a Rollout with these steps as its stages.');
  spec.skip('strategy');
  fields.finish();
  return made.map((each) => ({ ...each, set: nameOf(set.value), keep: keepsObjects(set.value) }));
}
