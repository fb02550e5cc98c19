import { type Document, parseDocument } from 'yaml';
import { type Json, objectsAt } from '../json.js';
import { parseYamlDocuments } from './parse.js';
import type { YamlPath } from './values.js';

/** A function that edits the object at `path` in a document, or `'remove'` to delete the object. */
export type ObjectEdit = 'remove' | ((document: Document, path: YamlPath) => void);

/**
 * Edits the first object that `isWanted` picks, whether that is a whole document or an item of a List. The other
 * documents keep every byte, and the edited one keeps its comments. Undefined if no object matches.
 */
export function editObject(text: string, isWanted: (object: Json) => boolean, edit: ObjectEdit): string | undefined {
  const pieces = text.split(/^(?=---(?:\s|$))/m);
  for (const [index, piece] of pieces.entries()) {
    const value = parseYamlDocuments(piece).documents[0]?.value ?? null;
    const item = objectsAt(value, 'items').findIndex(isWanted);
    if (isWanted(value) || item >= 0)
      return pieces.with(index, editPiece(piece, isWanted(value) ? [] : ['items', item], edit)).join('');
  }
  return undefined;
}

function editPiece(piece: string, path: YamlPath, edit: ObjectEdit): string {
  if (edit === 'remove' && path.length === 0) return '';
  // YAML's failsafe schema reads every scalar as a string, so `0644` or `yes` is written back as it was spelt.
  const document = parseDocument(piece.replace(/\r\n?/g, '\n'), { schema: 'failsafe' });
  if (edit === 'remove') document.deleteIn(path);
  else edit(document, path);
  const isJson = piece.trimStart().startsWith('{');
  const written = document.toString({
    lineWidth: 0,
    flowCollectionPadding: !isJson,
    ...(isJson && { defaultStringType: 'QUOTE_DOUBLE' }),
  });
  // The library was given only line feeds, because it does not take a lone CR as a line end. Restore the file's own
  // line ends.
  return written.replaceAll('\n', /\r\n?/.exec(piece)?.[0] ?? '\n');
}
