import type { Manifest } from '../../api/kubernetes/identity.js';
import type { LuaRule, InterpreterOperation } from '../../api/source/rules.js';
import { canonicalJson, digest } from '../../base/json.js';
import { builtinInterpreter as builtin } from '../builtin.js';
import type { Interpreter, LoadedInterpreter, Replicas } from '../interpreter.js';
import { loadCApi } from './c-api.js';
import { LuaMachine } from './machine.js';
import * as results from './results.js';
import { GENERATION, LuaScript } from './script.js';

const GENERATION_ANNOTATION = 'resourcetemplate.karmada.io/generation';

type Find = (object: Pick<Manifest, 'apiVersion' | 'kind'>, operation: InterpreterOperation) => readonly LuaScript[];

/** The VM keeps no state between calls, so the whole process shares one. */
let sharedMachine: Promise<LuaMachine> | undefined;
/** The scripts of the previous load. Most commits change no rule, and reusing a script keeps its cached results. */
let lastLoaded = new Map<string, LuaScript>();

export async function loadLua(rules: readonly LuaRule[]): Promise<LoadedInterpreter> {
  const machine = await (sharedMachine ??= loadCApi().then((api) => new LuaMachine(api)));
  const loaded = new Map<string, LuaScript>();
  const byTarget = new Map<string, LuaScript[]>();
  const problems = rules.flatMap((rule) => {
    const { apiVersion, kind, operation } = rule;
    const target = targetOf(rule, operation);
    const key = digest([target, rule.script]);
    const script = lastLoaded.get(key) ?? new LuaScript(machine, { apiVersion, kind, operation, script: rule.script });
    loaded.set(key, script);
    byTarget.set(target, [...(byTarget.get(target) ?? []), script]);
    const problem = script.problem();
    return problem ? [{ rule, ...problem }] : [];
  });
  lastLoaded = loaded;
  const find: Find = (object, operation) => byTarget.get(targetOf(object, operation)) ?? [];
  return { interpreter: interpreterAt(0, find), problems };
}

function targetOf({ apiVersion, kind }: Pick<LuaRule, 'apiVersion' | 'kind'>, operation: InterpreterOperation): string {
  return `${operation} ${apiVersion} ${kind}`;
}

function interpreterAt(now: number, find: Find): Interpreter {
  const components = (template: Manifest): Replicas | undefined =>
    find(template, 'componentResource')[0]?.callCached(template, now, results.toComponents);
  const counted = (template: Manifest): Replicas | undefined =>
    find(template, 'replicaResource')[0]?.callCached(template, now, results.toReplicas);

  return {
    at: (time) => interpreterAt(time, find),
    replicas: (template) => components(template) ?? counted(template) ?? builtin.replicas(template),

    reviseReplicas(template, count) {
      if (components(template)) return template;
      const [script] = find(template, 'replicaRevision');
      if (script) {
        const empty = results.emptiesLike([template]);
        return script.call([template, count], now, (value) => results.toManifest(value, template), empty);
      }
      const own = counted(template);
      if (own?.count === count) return template;
      if (!own || builtin.replicas(template)) return builtin.reviseReplicas(template, count);
      throw new Error(
        `${template.kind} cannot be divided: it has a replicaResource script but no replicaRevision. ` +
          'Add one, or schedule it as Duplicated.',
      );
    },

    dependencies(template) {
      const scripts = find(template, 'dependencyInterpretation');
      if (scripts.length === 0) return builtin.dependencies(template);
      const all = scripts.flatMap((script) =>
        script.callCached(template, now, (list) => results.toDependencies(list, template)),
      );
      const distinct = new Map(all.map((dependency) => [canonicalJson(dependency), dependency]));
      return [...distinct.keys()].sort().flatMap((key) => distinct.get(key) ?? []);
    },

    refersAcrossNamespaces: (kind) => find(kind, 'dependencyInterpretation').length > 0,

    retains: (manifest) => find(manifest, 'retention').length > 0,

    retain(desired, live) {
      const [script] = find(desired, 'retention');
      if (!script) return desired;
      const empty = results.emptiesLike([desired, live]);
      return script.call([desired, live], now, (value) => results.toManifest(value, desired), empty);
    },

    health: (live) =>
      find(live, 'healthInterpretation')[0]?.call([live], now, results.toHealth) ?? builtin.health(live),

    reflectStatus(live) {
      const [script] = find(live, 'statusReflection');
      if (!script) return builtin.reflectStatus(live);
      // Karmada's status scripts copy this annotation into the status. Its aggregation scripts then advance
      // `observedGeneration` once every cluster reports the template's generation.
      const annotations = { ...live.metadata.annotations, [GENERATION_ANNOTATION]: String(GENERATION) };
      return script.call([{ ...live, metadata: { ...live.metadata, annotations } }], now, results.toStatus);
    },

    aggregateStatus(template, items) {
      const [script] = find(template, 'statusAggregation');
      if (!script) return builtin.aggregateStatus(template, items);
      return script.call([template, items.length > 0 ? items : undefined], now, results.toAggregatedStatus);
    },
  };
}
