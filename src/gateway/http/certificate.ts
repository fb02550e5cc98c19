import { X509Certificate, createPrivateKey } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { messageOf } from '../../api/diagnostics.js';
import { UsageError } from '../../base/usage-error.js';
import type { Clock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';
import { watchFile } from '../../runtime/watched-file.js';

export interface Certificate {
  /** The chain and its private key, in PEM. */
  readonly cert: string;
  readonly key: string;
  readonly expiresAt: number;
}

export interface CertificateFiles {
  readonly certFile: string;
  readonly keyFile: string;
}

/**
 * Reads the gateway's certificate, and returns a function that gives the current one. The two files change one after the
 * other, so a pair that does not match, like any that is bad, keeps the last good one. Throws UsageError at first.
 */
export function watchCertificate(
  files: CertificateFiles,
  clock: Pick<Clock, 'now'>,
  logger: Logger,
): () => Certificate {
  const keepLast = (err: unknown): void =>
    logger.warn({ ...files, err }, "The gateway's certificate has changed and cannot be used, so the old one stays");
  const watch = (flag: string, file: string): (() => string) =>
    explained(`${flag} ${file}: `, () => watchFile(file, (text) => text, keepLast), messageOf);
  const [cert, key] = [watch('--gateway-cert-file', files.certFile), watch('--gateway-key-file', files.keyFile)];
  let tried = { cert: cert(), key: key() };
  let current = checked(tried, files);
  if (current.expiresAt < clock.now())
    logger.warn(files, "The gateway's certificate has expired, so agents will not connect. Renew it");
  return () => {
    if (cert() === tried.cert && key() === tried.key) return current;
    tried = { cert: cert(), key: key() };
    try {
      const next = checked(tried, files);
      if (next.expiresAt < Math.min(clock.now(), current.expiresAt))
        throw new Error('The new certificate has expired.');
      current = next;
      logger.info({ expiresAt: new Date(next.expiresAt) }, "Loaded the gateway's new certificate");
    } catch (error) {
      keepLast(error);
    }
    return current;
  };
}

function checked(pair: Omit<Certificate, 'expiresAt'>, { certFile, keyFile }: CertificateFiles): Certificate {
  const [certFlag, keyFlag] = [`--gateway-cert-file ${certFile}`, `--gateway-key-file ${keyFile}`];
  const leaf = explained(
    `${certFlag}: The file has no certificate. Give one in PEM, which starts with "-----BEGIN CERTIFICATE-----".`,
    () => new X509Certificate(pair.cert),
  );
  const key = explained(`${keyFlag}: The file has no private key. Give one in PEM, without a passphrase.`, () =>
    createPrivateKey({ key: pair.key, passphrase: '' }),
  );
  if (!leaf.checkPrivateKey(key))
    throw new UsageError(
      `${keyFlag}: The key does not belong to the first certificate in ${certFile}. Put the gateway's own certificate first, and give its key.`,
    );
  explained(`${certFlag}: `, () => createSecureContext(pair), messageOf);
  return { ...pair, expiresAt: Date.parse(leaf.validTo) };
}

function explained<Value>(text: string, read: () => Value, detailOf?: (error: unknown) => string): Value {
  try {
    return read();
  } catch (cause) {
    throw new UsageError(text + (detailOf?.(cause) ?? ''));
  }
}
