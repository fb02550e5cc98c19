// Lint rules about what may import what. docs/internals/architecture.md explains the layers.
import { readFileSync, readdirSync } from 'node:fs';
import { dirname, join, relative } from 'node:path/posix';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';

const SOURCE = fileURLToPath(new URL('../src', import.meta.url)).replaceAll('\\', '/');

const model = ['base', 'api', 'kinds'];
/** The files of state/ with which decide/ encodes Works, and with which each ledger section declares how it is stored. */
const storedForms = [
  'work-file',
  'ledger-storage',
  'shared-schemas',
  'format',
  'paths',
  'seals',
  'seal-folders',
  'build-folders',
  'order-files',
].map((name) => `state/${name}.ts`);
const reading = [...model, 'runtime', 'crypto', 'scheduler', 'overrides', 'decide', 'source', 'net', 'git', 'state'];
const views = [...reading, 'fleet', 'status'];
const daemons = [...views, 'review', 'forge', 'secrets', 'gateway', 'hub', 'kube', 'agent'];

/** What each folder of src/ may import: other folders, their subfolders, or single files. */
const MAY_IMPORT = {
  base: [],
  api: ['base'],
  kinds: ['base', 'api'],
  scheduler: model,
  overrides: [...model, 'scheduler'],
  decide: [...model, 'scheduler', 'overrides', ...storedForms],
  runtime: ['base'],
  crypto: ['base', 'api'],
  source: [...model, 'runtime', 'crypto'],
  net: ['base', 'runtime'],
  git: ['base', 'runtime', 'net'],
  kube: ['base', 'api', 'runtime', 'net'],
  state: ['base', 'api', 'git', 'crypto', 'decide/sections.ts'],
  fleet: reading,
  secrets: [...reading, 'fleet'],
  status: [...reading, 'fleet'],
  review: views,
  forge: [...views, 'review'],
  notify: [...views, 'secrets'],
  gateway: [...reading, 'fleet', 'kube'],
  hub: [...views, 'forge', 'secrets', 'gateway'],
  agent: [...model, 'runtime', 'crypto', 'net', 'git', 'kube', 'state', 'gateway/protocol'],
  admin: [...daemons, 'notify'],
  ui: [...views, 'review', 'notify/failures.ts'],
  sandbox: [...daemons, 'admin'],
  cli: [...daemons, 'notify', 'admin', 'ui', 'sandbox'],
};

/** No file in these does I/O, or imports a file that does. */
const PURE = ['base', 'api', 'scheduler', 'overrides', 'decide', 'kinds'];
const PURE_MODULES = /^(node:(buffer|crypto|path|path\/posix|util)|zod|yaml|js-yaml|wasmoon|@exodus\/bytes\/.*)$/;

/** The only files of decide/, outside the features, that may name a feature. */
const NAME_FEATURES = ['decide/pipeline.ts', 'decide/sections.ts'];

/** Which other features each may import. */
const FEATURE_MAY_IMPORT = {
  jobs: [],
  cronjobs: ['jobs'],
  failover: [],
  ordering: ['jobs'],
  'chart-values': [],
  scaling: ['jobs'],
  rollouts: ['jobs', 'scaling'],
  charts: ['jobs', 'cronjobs'],
  changes: ['jobs', 'rollouts'],
};

const folderOf = (file) => file.split('/')[0];
const featureOf = (file) => /^decide\/features\/([^/]+)\//.exec(file)?.[1];

/** A path under src/ for a relative import, or else the module's name. */
const resolve = (from, specifier) =>
  specifier.startsWith('.') ? join(dirname(from), specifier).replace(/\.js$/, '.ts') : specifier;
const FILES = new Set(readdirSync(SOURCE, { recursive: true }).map((path) => path.replaceAll('\\', '/')));
const isOurs = (target) => target.endsWith('.ts') && FILES.has(target);

const imports = new Map();

/** Type imports count too: a reader has to follow them like any other. */
function importsOf(file) {
  if (!imports.has(file)) {
    const found = isOurs(file) ? ts.preProcessFile(readFileSync(join(SOURCE, file), 'utf8')).importedFiles : [];
    imports.set(
      file,
      found.map(({ fileName }) => resolve(file, fileName)),
    );
  }
  return imports.get(file);
}

/** The shortest chain of imports from a file to one that `isWanted`. */
function chainFrom(start, isWanted) {
  const importerOf = new Map([[start, undefined]]);
  const chainTo = (file) => (file === undefined ? [] : [...chainTo(importerOf.get(file)), file]);
  for (const file of importerOf.keys()) {
    if (isWanted(file)) return chainTo(file);
    for (const next of importsOf(file)) if (!importerOf.has(next)) importerOf.set(next, file);
  }
}

/** Makes a rule from a function that says what is wrong with one import. */
const ruleOf = (problemWith) => ({
  create(context) {
    const from = relative(SOURCE, context.filename.replaceAll('\\', '/'));
    const check = ({ source }) => {
      const message = typeof source?.value === 'string' && problemWith(from, resolve(from, source.value));
      if (message) context.report({ node: source, message });
    };
    const nodes = ['ImportDeclaration', 'ImportExpression', 'ExportNamedDeclaration', 'ExportAllDeclaration'];
    return Object.fromEntries(nodes.map((type) => [type, check]));
  },
});

export const rules = {
  layers: ruleOf((from, to) => {
    const allowed = MAY_IMPORT[folderOf(from)];
    if (!allowed) return `Add ${folderOf(from)}/ to MAY_IMPORT in .config/import-rules.js.`;
    if (!isOurs(to) || [folderOf(from), ...allowed].some((each) => each === to || to.startsWith(`${each}/`))) return;
    return `${folderOf(from)}/ may not import ${to}. See MAY_IMPORT in .config/import-rules.js.`;
  }),

  'no-io': ruleOf((from, to) => {
    const chain = PURE.includes(folderOf(from)) && chainFrom(to, (each) => !isOurs(each) && !PURE_MODULES.test(each));
    return chain && `${folderOf(from)}/ must do no I/O, but imports ${chain.join(' → ')}. Pass the data in instead.`;
  }),

  'no-cycles': ruleOf((from, to) => {
    const chain = chainFrom(to, (each) => each === from);
    return chain && `Import cycle: ${[from, ...chain].join(' → ')}. Move what both need into a file of its own.`;
  }),

  features: ruleOf((from, to) => {
    const [own, other] = [featureOf(from), featureOf(to)];
    if (folderOf(from) !== 'decide' || !other || own === other || NAME_FEATURES.includes(from)) return;
    if (!own)
      return `The core of decide/ may not import the feature ${other}. Wire it in ${NAME_FEATURES.join(' or ')}.`;
    return !FEATURE_MAY_IMPORT[own]?.includes(other) && `The feature ${own} may not import the feature ${other}.`;
  }),
};
