import { posix } from 'node:path';
import { type LabelSelector, matchesLabels } from '../../../api/kubernetes/selectors.js';
import { type JsonObject, isObject, objectAt } from '../../../base/json.js';
import { parseYamlDocuments } from '../../../base/yaml/index.js';
import { parentOf } from '../../../source/files/ignore-rules.js';
import { mergeValues } from '../../../source/helm/values.js';
import { globToRegExp } from '../names.js';
import { ARGO_SECRET_TYPE, type Context } from '../read/context.js';
import type { Fields } from '../read/fields.js';
import { OTHER_REPOSITORY, OTHER_REVISION, type OwnUrl } from '../read/own-url.js';
import { type Target, intersect, named, selectedBy, subtract } from '../targets.js';
import { type ArgoClusters, IN_CLUSTER } from './clusters.js';
import { type Templates, computesFromCluster, flatten, variableParameters } from './templates.js';

/** The parameters for one Application. */
export interface Generated {
  readonly parameters: JsonObject;
  /** Set if this stands for each of some clusters that are not listed in the repository. */
  readonly target?: Target;
}

export const EXPORT_CLUSTERS =
  'Put a Secret with the name, server and labels of each Argo CD cluster in the folder, without its credentials, and import again.';

const MAX_APPLICATIONS = 20_000;
const normalized = (name: string): string =>
  name
    .toLowerCase()
    .replace(/[^-a-z\d.]/g, '-')
    .replace(/^[-.]+|[-.]+$/g, '');

/** Runs the generators of one ApplicationSet. */
export class Generators {
  constructor(
    private readonly world: { context: Context; own: OwnUrl; clusters: ArgoClusters },
    private readonly set: JsonObject,
    private readonly templates: Templates,
  ) {}

  /** Undefined if the generator cannot run offline. The reason is then listed. */
  async run(generator: Fields): Promise<Generated[] | undefined> {
    const [type = ''] = Object.keys(generator.value ?? {}).filter((key) => key !== 'selector');
    const selector = generator.selector('selector') ?? {};
    const all = await this.#generate(type, generator.at(type));
    if (all && all.length > MAX_APPLICATIONS)
      return void generator.hold(`makes more than ${MAX_APPLICATIONS} Applications, and was left out. Split it.`);
    if (all?.some(({ target }) => target) && generator.has('selector'))
      return void generator.hold(
        `filters clusters that are not in the repository, and was left out. ${EXPORT_CLUSTERS}`,
      );
    return all?.filter(({ parameters }) => matchesLabels(selector, flatten(parameters)));
  }

  async #generate(type: string, spec: Fields): Promise<Generated[] | undefined> {
    if (type === 'list') return this.#list(spec);
    if (type === 'clusters') return this.#withValues(spec, this.#clusters(spec));
    if (type === 'git') return this.#withValues(spec, this.#git(spec));
    if (type === 'matrix') return this.#matrix(spec);
    if (type === 'merge') return this.#merge(spec);
    return void spec.hold(
      'asks a live system, so its Applications were left out. Export them to the folder with kubectl, and import again.',
    );
  }

  #list(spec: Fields): Generated[] {
    const inText = parseYamlDocuments(spec.string('elementsYaml') ?? '').documents[0]?.value;
    return [...(spec.array('elements') ?? []), ...(Array.isArray(inText) ? inText : [])]
      .filter(isObject)
      .map((parameters) => ({ parameters }));
  }

  #clusters(spec: Fields): Generated[] | undefined {
    const { declared } = this.world.clusters;
    const selector = spec.selector('selector') ?? {};
    if (spec.boolean('flatList'))
      return void spec
        .at('flatList')
        .hold(
          'was not converted, so its Applications were left out. Export them to the folder with kubectl, and import again.',
        );
    const isAny = Object.keys(selector.matchLabels ?? {}).length + (selector.matchExpressions?.length ?? 0) === 0;
    if (declared.length === 0) return this.#unknownClusters(spec, selector, isAny);
    // The cluster that Argo CD runs in needs no Secret, and without one only an empty selector matches it.
    const local = isAny && !declared.some(({ server }) => server === IN_CLUSTER.server) ? [IN_CLUSTER] : [];
    return [...declared.filter(({ labels }) => matchesLabels(selector, labels)), ...local].map(
      ({ name, server, labels, annotations }) => ({
        parameters: { name, nameNormalized: normalized(name), server, project: '', metadata: { labels, annotations } },
      }),
    );
  }

  #unknownClusters(
    spec: Fields,
    { matchLabels = {}, matchExpressions = [] }: LabelSelector,
    isAny: boolean,
  ): Generated[] | undefined {
    if (this.templates.isGo && computesFromCluster(this.set))
      return void spec.hold(
        `lists clusters that are not in the repository, and the template computes with their fields, so it was left out. ${EXPORT_CLUSTERS}`,
      );
    this.world.clusters.reportUnknown(spec);
    if (isAny) this.world.clusters.use(IN_CLUSTER.name);
    const { [ARGO_SECRET_TYPE]: needsSecret, ...labels } = matchLabels;
    const selected = selectedBy({
      matchLabels: labels,
      matchExpressions: matchExpressions.filter(({ key }) => key !== ARGO_SECRET_TYPE),
    });
    const local = named(this.world.context.localCluster);
    const variables = variableParameters(this.set);
    // The selector settles some labels, and the folders or files that they name.
    const parameters = mergeValues(variables, { metadata: { labels } });
    return [{ parameters, target: needsSecret === undefined ? selected : subtract(selected, local) }];
  }

  #git(spec: Fields): Generated[] | undefined {
    const { own, context } = this.world;
    const isFiles = spec.skip('requeueAfterSeconds').has('files');
    const rules = spec
      .items(isFiles ? 'files' : 'directories')
      .map((item) => ({ path: item.string('path') ?? '', exclude: item.boolean('exclude') }));
    if (!own.is({ url: spec.string('repoURL') ?? '', path: rules[0]?.path ?? '' }))
      return void spec.at('repoURL').hold(OTHER_REPOSITORY);
    if (!own.isCheckedOut(spec.string('revision'))) spec.at('revision').hold(OTHER_REVISION);
    // Files are found with `git ls-files`, where a * matches slashes too.
    const matching = (path: string): typeof rules =>
      rules.filter((rule) => globToRegExp(rule.path.replace(/^\.\//, ''), isFiles).test(path));
    const isWanted = (path: string): boolean =>
      matching(path).length > 0 && !matching(path).some(({ exclude }) => exclude);
    const prefix = spec.string('pathParamPrefix');
    const under = (parameters: JsonObject): JsonObject =>
      prefix === undefined ? parameters : { [prefix]: parameters };
    if (!isFiles) {
      const folders = context.repository.folders.filter((folder) => !/^$|(^|\/)\./.test(folder) && isWanted(folder));
      return folders.map((folder) => ({ parameters: under(this.#pathParameters(folder)) }));
    }
    return context.repository.paths.filter(isWanted).flatMap((file) => {
      const { documents, errors } = context.repository.yaml(file);
      if (errors[0])
        context.findings.add(
          { file, line: errors[0].line },
          `The file's Applications were left out: ${errors[0].reason}`,
        );
      const content = documents[0]?.value ?? {};
      const path = under(this.#pathParameters(parentOf(file) || '.', posix.basename(file)));
      return (errors[0] ? [] : [content].flat()).filter(isObject).map((each) => ({ parameters: { ...each, ...path } }));
    });
  }

  #pathParameters(path: string, filename?: string): JsonObject {
    const [basename, segments] = [posix.basename(path), path.split('/')];
    const names = {
      basename,
      basenameNormalized: normalized(basename),
      ...(filename && { filename, filenameNormalized: normalized(filename) }),
    };
    if (this.templates.isGo) return { path: { path, segments, ...names } };
    return {
      path,
      ...flatten(names, 'path'),
      ...Object.fromEntries(segments.map((segment, index) => [`path[${index}]`, segment])),
    };
  }

  async #withValues(spec: Fields, all: Generated[] | undefined): Promise<Generated[] | undefined> {
    const values = spec.object('values');
    if (!all || !values) return all;
    const filled = await this.templates.render(
      values,
      all.map(({ parameters }) => parameters),
    );
    return all.map((each, index) => ({ ...each, parameters: { ...each.parameters, values: filled[index] } }));
  }

  async #matrix(spec: Fields): Promise<Generated[] | undefined> {
    const [first, second, third] = spec.items('generators');
    if (!first || !second || third) return void spec.hold('needs exactly two generators, and was left out.');
    const outer = await this.run(first);
    if (!outer) return void spec.skip('generators');
    // The second generator can use the first one's parameters. Its `values` can use its own too, so they are filled later.
    const written = isObject(second.value) ? second.value : {};
    const [type = ''] = Object.keys(written).filter((key) => key !== 'selector');
    const { values, ...rest } = objectAt(written, type) ?? {};
    const filled = await this.templates.render(
      { ...written, [type]: rest },
      outer.map(({ parameters }) => parameters),
    );
    const all: Generated[] = [];
    for (const [index, left] of outer.entries()) {
      const inner = await second.readAs(filled[index] ?? {}, (generator) => this.run(generator));
      if (!inner || all.length > MAX_APPLICATIONS) return inner && all;
      const joined = inner.map((right) => mergeValues(right.parameters, left.parameters));
      const own = await this.templates.render(isObject(values) ? { values } : {}, joined);
      joined.forEach((parameters, at) =>
        all.push({ parameters: mergeValues(own[at] ?? {}, parameters), target: left.target ?? inner[at]?.target }),
      );
    }
    return all;
  }

  async #merge(spec: Fields): Promise<Generated[] | undefined> {
    const keys = spec.strings('mergeKeys');
    const keyOf = ({ parameters }: Generated): string => JSON.stringify(keys.map((key) => flatten(parameters)[key]));
    const [first, ...others] = await Promise.all(spec.items('generators').map((generator) => this.run(generator)));
    if (!first || others.includes(undefined)) return undefined;
    const overrides = others.flatMap((each) => each ?? []);
    if (new Set([...first, ...overrides].map((each) => keyOf(each).includes('${cluster.'))).size > 1)
      return void spec.hold(
        `merges by fields of clusters that are not in the repository, and was left out. ${EXPORT_CLUSTERS}`,
      );
    const apply = (base: Generated, over: Generated): Generated[] => {
      if (keyOf(base) !== keyOf(over)) return [base];
      const parameters = mergeValues(base.parameters, over.parameters);
      if (!base.target || !over.target) return [{ parameters, target: base.target }];
      const parts = [
        { parameters, target: intersect(base.target, over.target) },
        { ...base, target: subtract(base.target, over.target) },
      ];
      return parts.filter(({ target }) => target.length > 0);
    };
    return overrides.reduce((all, over) => all.flatMap((base) => apply(base, over)), first);
  }
}
