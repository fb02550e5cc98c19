import { groupBy } from '../../../base/collections.js';
import { resolvePath } from '../../../source/files/tree.js';
import type { Repository } from './repository.js';

/** The same text for the https and ssh URLs of one repository, without credentials. */
const plainUrl = (url: string): string =>
  url
    .toLowerCase()
    .replace(/^[a-z+]+:\/\//, '')
    .replace(/^[^/]*@/, '')
    .replace(/:\d+\//, '/')
    .replace(':', '/')
    .replace(/(\.git)?\/*$/, '');

export interface Reference {
  readonly url: string;
  readonly path: string;
}

/**
 * Tells this repository's URL from those of others. The clone's origin may be a fork or a mirror, or there may be none.
 * So if no object names the origin, the URL whose paths most often exist here is taken.
 */
export class OwnUrl {
  #url?: string;

  constructor(
    private readonly repository: Repository,
    references: readonly Reference[],
  ) {
    const origin = plainUrl(repository.about.url ?? '');
    const fitting = groupBy(
      references.filter(({ path }) => this.#exists(path)),
      ({ url }) => plainUrl(url),
    );
    const [likeliest] = [...fitting].sort(([, a], [, b]) => b.length - a.length);
    this.#url = references.some(({ url }) => plainUrl(url) === origin) ? origin : likeliest?.[0];
  }

  is({ url, path }: Reference): boolean {
    if (this.#exists(path)) this.#url ??= plainUrl(url);
    return [this.#url, this.repository.about.url && plainUrl(this.repository.about.url)].includes(plainUrl(url));
  }

  /** Whether the files on disk can be taken for those of this branch or tag. */
  isCheckedOut(revision = 'HEAD'): boolean {
    return ['HEAD', 'main', 'master', this.repository.about.branch].includes(revision.replace(/^refs\/heads\//, ''));
  }

  /** Every repository has a top, so that path tells something only if a chart or kustomization is there. */
  #exists(written: string): boolean {
    const { repository } = this;
    if (repository.tree.get(repositoryPath(written) ?? '')) return true;
    const path = repositoryPath(written.replace(/[^/]*[*{][^]*$/, ''));
    if (path === '') return /[*{]/.test(written) || repository.isChart('') || repository.isKustomization('');
    return path !== undefined && repository.tree.hasFolder(path);
  }
}

/** A path from the top of the repository, where a leading slash also means the top. Undefined if it leads out. */
export const repositoryPath = (path = ''): string | undefined => resolvePath('', path.replace(/^\/+/, ''));

export const OTHER_REPOSITORY =
  'is another repository. Copy its files into this one and import again, or import it too.';
export const OTHER_REVISION =
  'is not the branch that is checked out, so the files here may differ. Compare them with that revision.';
