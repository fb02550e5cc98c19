// The options that a fleet.yaml and each of its target customizations can set.
import { type JsonObject, canonicalJson } from '../../../base/json.js';
import { resolvePath } from '../../../source/files/tree.js';
import type { IgnoreRule, ValuesLayer } from '../model.js';
import { escapeRegExp } from '../names.js';
import { type Context, NO_IMPERSONATION } from '../read/context.js';
import type { Fields } from '../read/fields.js';
import { mappingIn } from '../read/repository.js';
import { mapStrings } from '../values.js';

/** A setting, with the field that it came from. */
export interface Given {
  readonly text: string;
  readonly field: Fields;
}

export interface Options {
  readonly namespace?: string;
  readonly defaultNamespace?: string;
  readonly namespaceLabels?: JsonObject;
  readonly namespaceAnnotations?: JsonObject;
  readonly keep?: boolean;
  readonly force?: boolean;
  readonly chart?: Given;
  readonly repo?: Given;
  readonly version?: Given;
  readonly releaseName?: string;
  readonly kustomizeDir?: Given;
  readonly substitute?: boolean;
  readonly values: readonly ValuesLayer[];
  readonly overlays: readonly Given[];
  readonly ignore: readonly IgnoreRule[];
}

export function mergeOptions(base: Options, over: Options): Options {
  const set = Object.entries(over).filter(([, value]) => value !== undefined && value !== false);
  return {
    ...base,
    ...Object.fromEntries(set),
    values: [...base.values, ...over.values],
    overlays: [...base.overlays, ...over.overlays],
    ignore: [...base.ignore, ...over.ignore],
  };
}

const TEMPLATE = /\$\{\s*([^}]*?)\s*\}/g;

/** The gitmada variable for a template that only names a cluster's field. */
function variableFor(expression: string): string | undefined {
  if (expression === '.ClusterName') return '${cluster.name}';
  const [, dotted, key, indexed, quoted] =
    /^(?:\.Cluster(Labels|Annotations)\.(\w+)|(?:index|get) \.Cluster(Labels|Annotations) "([^"]+)")$/.exec(
      expression,
    ) ?? [];
  const map = dotted ?? indexed;
  return map && `\${cluster.${map.toLowerCase()}.${key ?? quoted}}`;
}

/** Turns Fleet's templates into gitmada's variables. Any other template holds the bundle back. */
function withVariables(values: JsonObject, field: Fields, isLiteral: boolean): JsonObject {
  const convert = (text: string): string => {
    const label = /^global\.fleet\.clusterLabels\.(.+)$/.exec(text)?.[1];
    if (label !== undefined) return `\${cluster.labels.${label}}`;
    if (isLiteral) return text;
    return text.replace(TEMPLATE, (whole, expression: string) => {
      const variable = variableFor(expression.replace(/^-\s+|\s+-$|\s*\|\s*quote$/g, ''));
      if (variable === undefined)
        field.hold(
          "has a template that does more than name a cluster's name, label or annotation. Write its results in the Chart's valuesByCluster.",
        );
      return variable ?? whole;
    });
  };
  return mapStrings(values, convert, convert) as JsonObject;
}

/** In rising precedence: `values`, then `valuesFiles`, then `templateValues`. */
function valuesOf({ repository }: Context, helm: Fields, folder: string, isLiteral: boolean): ValuesLayer[] {
  const inline = withVariables(helm.object('values') ?? {}, helm.at('values'), isLiteral);
  const files = helm.strings('valuesFiles').flatMap((written, index): ValuesLayer[] => {
    const [file, field] = [resolvePath(folder, written), helm.at('valuesFiles', index)];
    const values = file === undefined ? undefined : repository.mapping(file);
    if (file === undefined || !values) {
      field.hold(
        "is not a file of Helm values in this repository. Copy it into the source, and list it in the Chart's valuesFiles.",
      );
      return [];
    }
    const converted = withVariables(values, field, isLiteral);
    return [canonicalJson(converted) === canonicalJson(values) ? { file, values } : { values: converted }];
  });
  const templates = Object.entries(
    withVariables(helm.object('templateValues') ?? {}, helm.at('templateValues'), isLiteral),
  );
  const parsed = templates.map(
    ([key, text]) =>
      [
        key,
        typeof text === 'string' ? (mappingIn(`value:\n${text.replace(/^/gm, '  ')}`)?.value ?? text) : text,
      ] as const,
  );
  if (helm.has('valuesFrom'))
    helm
      .at('valuesFrom')
      .hold(
        "reads values in each cluster. Put them in a file, encrypted with SOPS if they are secret, and list it in the Chart's valuesFiles.",
      );
  return [{ values: inline }, ...files, { values: Object.fromEntries(parsed) }];
}

function ignoreRuleOf(patch: Fields): IgnoreRule {
  const exactly = (key: string): string | undefined => patch.string(key)?.replace(/[^]+/, escapeRegExp);
  const pointers = patch.items('operations').flatMap((operation) => {
    if (operation.string('op') === 'remove') return operation.string('path') ?? [];
    operation.report(
      'was not converted, because only remove names a field. List the fields to leave alone in gitmada.io/ignore-fields.',
    );
    return [];
  });
  const group = /^(.*)\//.exec(patch.string('apiVersion') ?? '')?.[1];
  // Fleet takes the name as a regular expression too.
  const filter = {
    group: group && escapeRegExp(group),
    kind: exactly('kind'),
    namespace: exactly('namespace'),
    name: patch.string('name'),
  };
  return { filter, pointers: [...pointers, ...patch.strings('jsonPointers')], place: patch.place };
}

function given(fields: Fields, key: string): Given | undefined {
  const text = fields.text(key);
  return text === undefined ? undefined : { text, field: fields.at(key) };
}

/** These say how Helm is run, which makes no difference to the objects. */
const HOW_TO_RUN = [
  'timeoutSeconds',
  'takeOwnership',
  'maxHistory',
  'waitForJobs',
  'atomic',
  'disableDNS',
  'skipSchemaValidation',
  'disableDependencyUpdate',
];

/** `isLiteral` says that the bundle has turned templates off. */
export function readOptions(context: Context, fields: Fields, folder: string, isLiteral: boolean): Options {
  fields.skip('correctDrift', 'forceSyncGeneration', 'deleteCRDResources', 'deleteNamespace');
  fields.reportIfSet({
    serviceAccount: NO_IMPERSONATION,
    ignore: 'was not converted. Write a Lua health rule for each kind that needs one.',
  });
  const helm = fields.at('helm').skip(...HOW_TO_RUN);
  const values = valuesOf(context, helm, folder, helm.boolean('disablePreProcess') || isLiteral);
  const yaml = fields.at('yaml');
  return {
    namespace: fields.string('namespace'),
    defaultNamespace: fields.string('defaultNamespace'),
    namespaceLabels: fields.object('namespaceLabels'),
    namespaceAnnotations: fields.object('namespaceAnnotations'),
    keep: fields.boolean('keepResources'),
    force: helm.boolean('force'),
    chart: given(helm, 'chart'),
    repo: given(helm, 'repo'),
    version: given(helm, 'version'),
    releaseName: helm.string('releaseName'),
    kustomizeDir: given(fields.at('kustomize'), 'dir'),
    substitute: canonicalJson(values).includes('${cluster.'),
    values,
    overlays: yaml.strings('overlays').map((text, index) => ({ text, field: yaml.at('overlays', index) })),
    ignore: fields.at('diff').items('comparePatches').map(ignoreRuleOf),
  };
}
