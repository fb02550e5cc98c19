import { z } from 'zod';
import type { DiagnosticCode } from '../../diagnostic-codes.js';
import { rule } from './check.js';

const DNS_LABEL = /^[a-z\d]([-a-z\d]*[a-z\d])?$/;
const LABEL_WORD = /^[A-Za-z\d]([-\w.]{0,61}[A-Za-z\d])?$/;
const LABEL_RULE = 'at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end';

function text(code: DiagnosticCode, isValid: (value: string) => boolean, phrase: string): z.ZodString {
  return z.string().check(
    rule((value, reject) => {
      if (!isValid(value)) reject([], phrase, code);
    }),
  );
}

function isSubdomain(name: string): boolean {
  return name.length <= 253 && name.split('.').every((part) => DNS_LABEL.test(part));
}

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf('/');
  return LABEL_WORD.test(key.slice(slash + 1)) && (slash < 0 || isSubdomain(key.slice(0, slash)));
}

export function isApiVersion(value: string): boolean {
  const slash = value.indexOf('/');
  if (slash < 0) return /^v\d+((alpha|beta)\d+)?$/.test(value);
  return isSubdomain(value.slice(0, slash)) && /^[a-z]([-a-z\d]{0,61}[a-z\d])?$/.test(value.slice(slash + 1));
}

function dnsLabelOf(limit: number): z.ZodString {
  return text(
    'InvalidName',
    (name) => name.length <= limit && DNS_LABEL.test(name),
    `must be at most ${limit} lower-case letters, digits and "-", with a letter or digit at each end.`,
  );
}

export const dnsLabel = dnsLabelOf(63);

export const dnsSubdomain = text(
  'InvalidName',
  isSubdomain,
  'must be at most 253 lower-case letters, digits, "-" and ".", with a letter or digit at each end and around each ".".',
);

/** The loosest rule for names, which holds for every kind. Some kinds have no stricter rule: a ClusterRole may be named `system:view`. */
export const objectName = text(
  'InvalidName',
  (name) => name.length <= 253 && !/^\.\.?$|[/%\p{Cc}\p{Cs}]/u.test(name),
  'must be at most 253 characters, without "/", "%" or control characters, and not "." or "..".',
);

/** A cluster's name becomes part of a branch name, and git on Windows cannot store a ref named like a device (`aux`). */
export const clusterNameSchema = dnsLabelOf(48).check(
  rule((name, reject) => {
    if (/^(con|prn|aux|nul|(com|lpt)[1-9])$/.test(name)) {
      reject([], 'becomes a branch name, which git on Windows could not fetch. Choose another.', 'InvalidName');
    }
  }),
);

export const apiVersion = text('InvalidApiVersion', isApiVersion, 'must be "v1" or GROUP/VERSION, such as "apps/v1".');

export const kind = text(
  'InvalidKind',
  (value) => /^[A-Za-z]([-A-Za-z\d]{0,61}[A-Za-z\d])?$/.test(value),
  'must be one word of at most 63 letters and digits, such as "Deployment".',
);

const KEY_PHRASE = `is not a valid key. Use an optional DNS name and "/", then ${LABEL_RULE}.`;

export const labelKey = text('InvalidLabel', isLabelKey, KEY_PHRASE);

export const isLabelValue = (value: string): boolean => value === '' || LABEL_WORD.test(value);

export const labelValue = text('InvalidLabel', isLabelValue, `must be ${LABEL_RULE}.`);

export const labels = z.record(z.string(), labelValue).check(
  rule((map, reject) => {
    for (const key of Object.keys(map)) if (!isLabelKey(key)) reject([key], KEY_PHRASE, 'InvalidLabel');
  }),
);

export const annotationMap = z.record(z.string(), z.string()).check(
  rule((map, reject) => {
    // Kubernetes allows capitals in the prefix of an annotation's key, though not of a label's.
    for (const key of Object.keys(map)) {
      if (!isLabelKey(key.toLowerCase())) reject([key], KEY_PHRASE, 'InvalidAnnotation');
    }
  }),
);
