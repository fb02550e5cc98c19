import type { GridSnapshot } from '../protocol.js';
import { CELL_STATES } from './looks.js';
import { PARAMETERS, type PageView, parseView } from './url-state.js';
import { nameOf } from './words.js';

export interface CheckedView {
  /** The view without the values that make no sense. */
  readonly view: PageView;
  readonly problems: readonly string[];
}

/** Checks the filters of a URL. The server checks the selection, and the panel says what is wrong with that. */
export function checkView(
  search: string,
  { resources, clusters }: Pick<GridSnapshot, 'resources' | 'clusters'>,
): CheckedView {
  const view = { ...parseView(search) };
  const problems = [...new Set(new URLSearchParams(search).keys())]
    .filter((name) => !PARAMETERS.some((each) => each === name))
    .map((name) => `The link's parameter "${name}" is ignored. The page takes ${PARAMETERS.join(', ')}.`);
  const ignore = (name: 'sort' | 'by' | 'namespace', why: string): void => {
    problems.push(`The link's ${name}=${view[name]} is ignored, because ${why}.`);
    view[name] = '';
  };

  const states = view.state.split(',').filter(Boolean);
  const known = (word: string): string | undefined =>
    CELL_STATES.find((each) => each.toLowerCase() === word.toLowerCase());
  for (const word of states.filter((each) => !known(each)))
    problems.push(`The link's state=${word} is ignored. The states are ${CELL_STATES.join(', ')}.`);
  view.state = states.flatMap((word) => known(word) ?? []).join();

  if (!['', 'name'].includes(view.sort)) ignore('sort', 'the only other order is sort=name');
  if (view.by && !clusters.some(({ labels }) => Object.hasOwn(labels, view.by)))
    ignore('by', 'no cluster has that label');
  if (view.namespace && !resources.some(({ key }) => nameOf(key).namespace === view.namespace))
    ignore('namespace', 'no resource is in that namespace');
  return { view, problems };
}
