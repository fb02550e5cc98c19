import type { ImageOverrider } from '../api/source/override.js';

const HOST_PART = '[a-zA-Z\\d](?:[-a-zA-Z\\d]*[a-zA-Z\\d])?';
const HOST = `(?:${HOST_PART}(?:\\.${HOST_PART})*|\\[[a-fA-F\\d:]+\\])(?::\\d+)?`;
const PATH_PART = '[a-z\\d]+(?:(?:[._]|__|-+)[a-z\\d]+)*';
const TAG = '\\w[\\w.-]{0,127}';
const DIGEST = '[A-Za-z][A-Za-z\\d]*(?:[-_+.][A-Za-z][A-Za-z\\d]*)*:[a-fA-F\\d]{32,}';
const REFERENCE = new RegExp(`^((?:${HOST}/)?${PATH_PART}(?:/${PATH_PART})*)(?::(${TAG}))?(?:@(${DIGEST}))?$`);
const [WHOLE_TAG, WHOLE_DIGEST] = [new RegExp(`^${TAG}$`), new RegExp(`^${DIGEST}$`)];
/** A name has at most 255 characters, and a tag and a digest about 130 each. */
const MAX_LENGTH = 1000;

export function isTagOrDigest(text: string): boolean {
  return WHOLE_TAG.test(text) || WHOLE_DIGEST.test(text);
}

/** The image with one component changed; undefined if it is not an image reference. Nothing is normalised. */
export function overrideImage(image: string, { component, operator, value = '' }: ImageOverrider): string | undefined {
  const match = image.length <= MAX_LENGTH ? REFERENCE.exec(image) : null;
  if (!match) return undefined;
  const name = match[1] ?? '';
  const first = name.slice(0, Math.max(0, name.indexOf('/')));
  let registry = /[.:]|^localhost$/.test(first) ? first : '';
  let repository = registry ? name.slice(registry.length + 1) : name;
  let [tag, digest] = [match[2] ?? '', match[3] ?? ''];

  const changed = (text: string): string => ({ add: text + value, replace: value, remove: '' })[operator];
  if (component === 'Registry') registry = changed(registry);
  else if (component === 'Repository') repository = changed(repository);
  else {
    // A digest that stayed beside a new tag would go on pinning the old image.
    const text = changed(tag || digest);
    if (operator === 'remove' || WHOLE_TAG.test(text)) [tag, digest] = [text, ''];
    else if (WHOLE_DIGEST.test(text)) [tag, digest] = ['', text];
  }
  return `${registry && `${registry}/`}${repository}${tag && `:${tag}`}${digest && `@${digest}`}`;
}
