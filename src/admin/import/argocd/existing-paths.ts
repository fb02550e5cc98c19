// A cluster generator's clusters are seldom in git. But where a path has a cluster's name or label in it, as in
// `overlays/{{name}}`, the folders and files that exist tell which values it takes.
import { type Json, type JsonObject, isObject, stringAt, valueAt } from '../../../base/json.js';
import { mergeValues } from '../../../source/helm/values.js';
import { escapeRegExp } from '../names.js';
import type { Context } from '../read/context.js';
import { repositoryPath } from '../read/own-url.js';
import { type Target, intersect, named, selectedBy, subtract } from '../targets.js';
import { mapStrings } from '../values.js';
import { type Application, VARIABLE, sourcesIn } from './application-set.js';

interface Needed {
  readonly path: string;
  /** Set for a values file: its entry in `valueFiles`. */
  readonly entry?: string;
  readonly isOptional?: boolean;
}

function neededBy(application: JsonObject): Needed[] {
  return sourcesIn(application).flatMap((source) => {
    const folder = stringAt(source, 'path') ?? '';
    const entries = valueAt(source, 'helm', 'valueFiles');
    const isOptional = valueAt(source, 'helm', 'ignoreMissingValueFiles') === true;
    const files = (Array.isArray(entries) ? entries : [])
      .filter((entry) => typeof entry === 'string')
      .map((entry) => ({
        entry,
        isOptional,
        path: /^(\$[\w-]+)?\//.test(entry) ? entry.replace(/^\$[\w-]+/, '') : `${folder}/${entry}`,
      }));
    return [{ path: folder }, ...files].map((each) => ({ ...each, path: repositoryPath(each.path) ?? '' }));
  });
}

function withoutValuesFile(value: Json | undefined, entry: string | undefined, key = ''): Json | undefined {
  if (Array.isArray(value))
    return value.flatMap((item) =>
      key === 'valueFiles' && item === entry ? [] : [withoutValuesFile(item, entry) ?? null],
    );
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, withoutValuesFile(item, entry, name)]));
}

/** Splits an Application for unknown clusters into one for each value. Where a path is missing, Argo CD deploys nothing. */
export function byExistingPaths(context: Context, application: Application): Application[] {
  const { value, target } = application;
  const needed = target && neededBy(value).find(({ path }) => VARIABLE.test(path));
  const [text = '', variable = ''] = VARIABLE.exec(needed?.path ?? '') ?? [];
  if (!target || !needed || !/^(name$|labels\.)/.test(variable)) return [application];
  const parts = needed.path.split(/(\$\{cluster\.[^{}]*\})/);
  const pattern = new RegExp(
    `^${parts.map((part) => (part === text ? '([^/]+)' : VARIABLE.test(part) ? '[^/]+' : escapeRegExp(part))).join('')}$`,
  );
  const { paths, folders } = context.repository;
  const found = [
    ...new Set((needed.entry === undefined ? folders : paths).flatMap((each) => pattern.exec(each)?.[1] ?? [])),
  ];
  if (found.length === 0 && !needed.isOptional) return [application];
  const having = (each: string): Target =>
    variable === 'name' ? named(each) : selectedBy({ matchLabels: { [variable.slice('labels.'.length)]: each } });
  // The destination stays a variable, so that `target` still says which clusters are meant.
  const { destination } = value.spec as JsonObject;
  const where = {
    spec: { destination: { name: stringAt(destination, 'name'), server: stringAt(destination, 'server') } },
  };
  const specific = found.map((each) => ({
    value: mergeValues(mapStrings(value, (written) => written.replaceAll(text, each)) as JsonObject, where),
    target: intersect(target, having(each)),
  }));
  const others = {
    value: withoutValuesFile(value, needed.entry) as JsonObject,
    target: needed.isOptional ? found.map(having).reduce(subtract, target) : [],
  };
  return [...specific, others]
    .filter((each) => each.target.length > 0)
    .flatMap((each) => byExistingPaths(context, { ...application, ...each }));
}
