import type { ImageOverrider } from '../api/source/override.js';

const HOST_PART = '[a-zA-Z\\d](?:[-a-zA-Z\\d]*[a-zA-Z\\d])?';
const HOST = `(?:${HOST_PART}(?:\\.${HOST_PART})*|\\[[a-fA-F\\d:]+\\])(?::\\d+)?`;
const PATH_PART = '[a-z\\d]+(?:(?:[._]|__|-+)[a-z\\d]+)*';
const TAG = '\\w[\\w.-]{0,127}';
const DIGEST = '[A-Za-z][A-Za-z\\d]*(?:[-_+.][A-Za-z][A-Za-z\\d]*)*:[a-fA-F\\d]{32,}';
const REFERENCE = new RegExp(`^((?:${HOST}/)?${PATH_PART}(?:/${PATH_PART})*)(?::(${TAG}))?(?:@(${DIGEST}))?$`);
const [WHOLE_TAG, WHOLE_DIGEST] = [new RegExp(`^${TAG}$`), new RegExp(`^${DIGEST}$`)];
/**
 * Bounds the time that REFERENCE takes. An image's name has at most 255 characters, and a tag and a digest about 130
 * each.
 */
const MAX_LENGTH = 1000;

export function isTagOrDigest(text: string): boolean {
  return WHOLE_TAG.test(text) || WHOLE_DIGEST.test(text);
}

/** `[registry/]repository[:tag][@digest]`. A part that is absent is ''. */
interface ImageReference {
  readonly registry: string;
  readonly repository: string;
  readonly tag: string;
  readonly digest: string;
}

function parseImage(image: string): ImageReference | undefined {
  const match = image.length <= MAX_LENGTH ? REFERENCE.exec(image) : null;
  if (!match) return undefined;
  const [, name = '', tag = '', digest = ''] = match;
  const first = name.slice(0, Math.max(0, name.indexOf('/')));
  const registry = /[.:]|^localhost$/.test(first) ? first : '';
  return { registry, repository: registry ? name.slice(registry.length + 1) : name, tag, digest };
}

function formatImage({ registry, repository, tag, digest }: ImageReference): string {
  return `${registry && `${registry}/`}${repository}${tag && `:${tag}`}${digest && `@${digest}`}`;
}

function withComponent(image: ImageReference, { component, operator, value = '' }: ImageOverrider): ImageReference {
  const changed = (text: string): string => ({ add: text + value, replace: value, remove: '' })[operator];
  if (component === 'Registry') return { ...image, registry: changed(image.registry) };
  if (component === 'Repository') return { ...image, repository: changed(image.repository) };
  const text = changed(image.tag || image.digest);
  // A new tag drops the digest, which would otherwise keep pinning the old image.
  if (operator === 'remove' || WHOLE_TAG.test(text)) return { ...image, tag: text, digest: '' };
  return WHOLE_DIGEST.test(text) ? { ...image, tag: '', digest: text } : image;
}

/**
 * The image with one component changed, or undefined if the text is not an image reference. No default registry or tag
 * is added.
 */
export function overrideImage(image: string, overrider: ImageOverrider): string | undefined {
  const parsed = parseImage(image);
  return parsed && formatImage(withComponent(parsed, overrider));
}
