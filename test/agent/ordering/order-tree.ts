import { ORDER_FOLDER, orderPath, writeOrderFile } from '../../../src/state/order-files.js';
import { writeFolders } from '../../../src/state/paths.js';

/** Adds the entries of `order`, by key, to the tree of a work commit. */
export function withOrder(store, tree: string, order: object): string {
  const files = Object.entries(order).map(([key, entry]) => ({
    path: orderPath(key),
    oid: writeOrderFile(store, key, entry),
  }));
  if (files.length === 0) return tree;
  const folder = { name: ORDER_FOLDER, mode: '040000', oid: writeFolders(store, files) };
  return store.writeTree([...store.readTree(tree), folder]);
}
