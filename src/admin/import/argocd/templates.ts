// An ApplicationSet's two template syntaxes. Go templates run in Helm, which has the same engine and the same functions.
import { type Json, type JsonObject, canonicalJson, isObject, objectAt } from '../../../base/json.js';
import { parseYaml } from '../../../base/yaml/index.js';
import { fail } from '../../../source/build/failure.js';
import { type Programs, textFile } from '../read/programs.js';
import { mapStrings } from '../values.js';

/** Parameters by their dotted names, as the older syntax and `selector` see them. */
export function flatten(value: Json | undefined, prefix = ''): Record<string, string> {
  if (typeof value !== 'object' || value === null) return { [prefix]: String(value ?? '') };
  const entries = Object.entries(value).flatMap(([key, item]) =>
    Object.entries(flatten(item, prefix ? `${prefix}.${key}` : key)),
  );
  return Object.fromEntries(entries);
}

/** The strings of a value that have a `{{`. */
export function templatesIn(value: Json): string[] {
  const found = new Set<string>();
  const collect = (text: string): string => {
    if (text.includes('{{')) found.add(text);
    return text;
  };
  mapStrings(value, collect, collect);
  return [...found];
}

const CHART = new Map(
  Object.entries({
    'chart/Chart.yaml': 'apiVersion: v2\nname: template\nversion: 1.0.0\n',
    'chart/templates/all.yaml': `{{- $all := list }}
{{- range $parameters := .Values.sets }}
{{- $texts := list }}
{{- range $text := $.Values.texts }}{{ $texts = append $texts (tpl $text $parameters) }}{{ end }}
{{- $all = append $all $texts }}
{{- end }}
results: {{ toJson $all }}
`,
  }).map(([path, text]) => [path, textFile(path, text)]),
);

/** Helm lacks Argo CD's `normalize`, so it is spelt out. */
const spelledOut = (text: string): string =>
  text.replace(
    /\{\{(-?)\s*(?:normalize\s+([\w.$]+)|([\w.$]+)\s*\|\s*normalize)\s*(-?)\}\}/g,
    (_, left: string, a?: string, b?: string, right?: string) =>
      `{{${left} trimAll "-." (regexReplaceAll "[^-a-z0-9.]" (lower ${a ?? b}) "-") ${right}}}`,
  );

export class Templates {
  constructor(
    private readonly programs: Programs,
    readonly isGo: boolean,
  ) {}

  /** The value with each set of parameters filled in. Throws a BuildError if a Go template fails. */
  async render<Value extends Json>(value: Value, sets: readonly JsonObject[]): Promise<Value[]> {
    const texts = templatesIn(value);
    if (texts.length === 0 || sets.length === 0) return sets.map(() => value);
    const results = this.isGo ? await this.#inHelm(texts, sets) : sets.map((set) => fill(texts, flatten(set)));
    return results.map((filled) => {
      const change = (text: string): string => filled[texts.indexOf(text)] ?? text;
      return mapStrings(value, change, change) as Value;
    });
  }

  async #inHelm(texts: readonly string[], sets: readonly JsonObject[]): Promise<string[][]> {
    // Helm 3's `tpl` expects `.Template`.
    const values = {
      texts: texts.map(spelledOut),
      sets: sets.map((set) => ({ Template: { Name: 'template', BasePath: '' }, ...set })),
    };
    const output = parseYaml(
      await this.programs.template(CHART, { releaseName: 'template', namespace: 'default', values }, []),
    );
    if (!isObject(output) || !Array.isArray(output.results))
      fail(undefined, 'HelmFailed', 'The template gave no result');
    return output.results as string[][];
  }
}

function fill(texts: readonly string[], parameters: Record<string, string>): string[] {
  const valueOf = (whole: string, name: string): string =>
    Object.hasOwn(parameters, name.trim()) ? (parameters[name.trim()] ?? '') : whole;
  return texts.map((text) => text.replace(/\{\{([^{}]*)\}\}/g, valueOf));
}

/** The parameters of a cluster that is not known here: gitmada's own variables, for every label that `set` mentions. */
export function variableParameters(set: JsonObject): JsonObject {
  const text = canonicalJson(objectAt(set, 'spec')).replaceAll('\\"', '"');
  const variables = (map: string): JsonObject =>
    Object.fromEntries(
      [...text.matchAll(new RegExp(`metadata\\.${map}(?:\\.|\\s+")([\\w./-]+)`, 'g'))].map(([, key]) => [
        key ?? '',
        `\${cluster.${map}.${key}}`,
      ]),
    );
  const metadata = { labels: variables('labels'), annotations: variables('annotations') };
  return { name: '${cluster.name}', nameNormalized: '${cluster.name}', server: '${cluster.server}', metadata };
}

/** Whether a Go template computes anything from a cluster's fields, which a variable cannot stand for. */
export function computesFromCluster(set: JsonObject): boolean {
  const actions = templatesIn(set).flatMap((text) =>
    [...text.matchAll(/\{\{-?\s*([^]*?)\s*-?\}\}/g)].map(([, action = '']) => action),
  );
  const isPlain = (action: string): boolean => /^(\.[\w.]+|index \.metadata\.\w+ "[^"]+")$/.test(action);
  return actions.some(
    (action) => /(?<![\w)])\.(name|nameNormalized|server|metadata)\b/.test(action) && !isPlain(action),
  );
}
