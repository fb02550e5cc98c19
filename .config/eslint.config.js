import js from '@eslint/js';
import tseslint from 'typescript-eslint';
import { rules } from './import-rules.js';

export default tseslint.config(
  { ignores: ['dist', '.gitmada'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    languageOptions: { globals: { Buffer: 'readonly', URL: 'readonly', process: 'readonly', console: 'readonly' } },
    rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }] },
  },
  {
    files: ['src/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { gitmada: { rules } },
    rules: {
      'gitmada/layers': 'error',
      'gitmada/no-io': 'error',
      'gitmada/no-cycles': 'error',
      'gitmada/features': 'error',
      complexity: ['error', 15],
      'no-restricted-syntax': [
        'error',
        {
          selector: 'Literal[value=/^Its?\\b/], TemplateLiteral[quasis.0.value.raw=/^Its?\\b/]',
          message: 'Name the subject. In a log, an Event or JSON, nothing says what "it" is.',
        },
      ],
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
