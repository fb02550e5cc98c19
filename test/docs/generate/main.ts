// npm run docs: rewrites the generated pages of docs/reference, and docs/schemas.
import { writeFileSync } from 'node:fs';
import { generatedFiles } from './files.js';

for (const [path, text] of await generatedFiles()) writeFileSync(path, text);
