import js from '@eslint/js';
import tseslint from 'typescript-eslint';

const engine = ['api', 'runtime', 'crypto', 'kinds', 'placement', 'release', 'source', 'git', 'state'];

/** What each folder of `src/` may import. Folders that are not listed may import anything. */
const mayImport = {
  api: [],
  runtime: [],
  crypto: ['api'],
  kinds: ['api'],
  placement: ['api', 'kinds'],
  release: ['api', 'kinds'],
  source: ['api', 'kinds', 'crypto'],
  git: ['runtime'],
  kube: ['api', 'runtime'],
  state: ['api', 'git', 'crypto'],
  engine,
  review: [...engine, 'engine'],
  hub: [...engine, 'engine', 'review'],
  agent: ['api', 'runtime', 'crypto', 'kinds', 'git', 'kube', 'state'],
};
const pure = ['api', 'kinds', 'placement', 'release'];

/** Resolves each relative import, so that dynamic imports and nested folders are held to the table too. */
const importTable = {
  create(context) {
    const folderOf = (path) => /.*\/src\/([^/]+)\//.exec(path.replaceAll('\\', '/'))?.[1];
    const from = folderOf(context.filename);
    const check = ({ source }) => {
      if (typeof source?.value !== 'string' || !(from in mayImport)) return;
      if (pure.includes(from) && /^node:(fs|net|http|child_process|os|timers)/.test(source.value)) {
        context.report({ node: source, message: `${from}/ is pure and may not import ${source.value}.` });
      }
      if (!source.value.startsWith('.')) return;
      const to = folderOf(new URL(source.value, `file://${context.filename}`).pathname);
      if (to !== from && !mayImport[from].includes(to)) {
        context.report({ node: source, message: `${from}/ may not import ${to}/. See docs/architecture.md.` });
      }
    };
    return {
      ImportDeclaration: check,
      ImportExpression: check,
      ExportNamedDeclaration: check,
      ExportAllDeclaration: check,
    };
  },
};

export default tseslint.config(
  { ignores: ['dist', '.gitmada'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    languageOptions: { globals: { URL: 'readonly', process: 'readonly', console: 'readonly' } },
    rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }] },
  },
  {
    files: ['src/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { gitmada: { rules: { 'import-table': importTable } } },
    rules: {
      'gitmada/import-table': 'error',
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-non-null-assertion': 'error',
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }],
      eqeqeq: 'error',
      'max-depth': ['error', 4],
      'no-console': 'error',
    },
  },
  { files: ['test/**'], rules: { '@typescript-eslint/no-explicit-any': 'off' } },
);
