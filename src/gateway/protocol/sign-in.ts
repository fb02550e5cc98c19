import { z } from 'zod';
import { type PublicKey, type SigningKey, blobOf, publicKeyOf } from '../../crypto/ssh-keys.js';
import { signPayload, signerOfPayload } from '../../crypto/ssh-signature.js';
import { KeyError, WireReader, strings } from '../../crypto/ssh-wire.js';
import { credentialsOf, fromBase64Url, isMacOf, macOf, parseAnswer } from './encoding.js';
import { EXCHANGE_KEY_BYTES, KeyExchange } from './key-exchange.js';
import { SESSION_ID_BYTES, Session } from './session.js';

const SCHEME = 'G1-Sign-In';
/** Not `git`, so that a gateway cannot have an agent sign a commit by choosing its challenge. */
const NAMESPACE = 'gateway-v1@gitmada.io';

/** What an agent sends to sign in. Nothing in it is proven until `sessionKeyOf` has returned a key. */
export interface SignIn {
  readonly cluster: string;
  readonly publicKey: PublicKey;
  readonly challenge: Buffer;
  readonly exchangeKey: Buffer;
  /** The URL at which the agent reached the gateway. Proxies rewrite `Host`, so that does not say. */
  readonly url: string;
  readonly signature: string;
}

/** The challenge holds the hub's X25519 key, so whoever passes a sign-in on cannot swap either key for their own. */
function transcriptOf({ cluster, publicKey, challenge, exchangeKey, url }: Omit<SignIn, 'signature'>): Buffer {
  return strings(cluster, blobOf(publicKey), challenge, exchangeKey, url);
}

const answerSchema = z.object({ session: z.string(), proof: z.string() });

export interface PendingSignIn {
  /** The `Authorization` header of a POST without a body to `ENDPOINTS.signIn`. */
  readonly authorization: string;
  /** Reads the body of a 200. Undefined if it did not come from the hub that issued the challenge. */
  finish(body: Buffer): Session | undefined;
}

/** The agent's end. `challenge` comes from `parseChallenge`, and works once. */
export function startSignIn(challenge: Buffer, cluster: string, key: SigningKey, url = ''): PendingSignIn {
  const exchange = new KeyExchange();
  const transcript = transcriptOf({
    cluster,
    publicKey: key.publicKey,
    challenge,
    exchangeKey: exchange.publicKey,
    url,
  });
  const signature = strings(signPayload(transcript, key, NAMESPACE));
  return {
    authorization: `${SCHEME} ${Buffer.concat([transcript, signature]).toString('base64url')}`,
    finish(body) {
      const answer = parseAnswer(body, answerSchema);
      const [id, proof] = answer ? [fromBase64Url(answer.session), fromBase64Url(answer.proof)] : [];
      const sessionKey = exchange.sharedKey(challenge.subarray(0, EXCHANGE_KEY_BYTES), transcript);
      if (id?.length !== SESSION_ID_BYTES || !proof || !sessionKey) return undefined;
      return isMacOf(proof, sessionKey, strings(SCHEME, id)) ? new Session(id, sessionKey) : undefined;
    },
  };
}

/** What to tell an operator when a sign-in gets 403. The gateway does not say which of the causes it is. */
export function signInRefusedMessage(cluster: string, publicKey: PublicKey): string {
  return `The gateway refused the key of Cluster ${cluster}. Check that the source has this Cluster, that it uses the gateway, and that its annotation gitmada.io/agent-keys lists "${publicKey}". The hub's log says which is missing.`;
}

export function parseSignIn(authorization: string | undefined): SignIn | undefined {
  const data = credentialsOf(authorization, SCHEME);
  if (!data) return undefined;
  try {
    const reader = new WireReader(data);
    const signIn = {
      cluster: reader.text(),
      publicKey: publicKeyOf(reader.string()),
      challenge: reader.string(),
      exchangeKey: reader.string(),
      url: reader.string().toString(),
      signature: reader.text(),
    };
    const isWellFormed = /^[!-~]{1,253}$/.test(signIn.cluster) && signIn.exchangeKey.length === EXCHANGE_KEY_BYTES;
    return reader.atEnd && isWellFormed ? signIn : undefined;
  } catch (error) {
    if (error instanceof KeyError) return undefined;
    throw error;
  }
}

/**
 * The hub's end. Undefined unless `signIn.publicKey` signed it. The caller checks that the challenge is fresh and
 * unused, and that the cluster lists the key.
 */
export function sessionKeyOf(signIn: SignIn, exchange: KeyExchange): Buffer | undefined {
  const transcript = transcriptOf(signIn);
  if (signerOfPayload(transcript, signIn.signature, NAMESPACE) !== signIn.publicKey) return undefined;
  return exchange.sharedKey(signIn.exchangeKey, transcript);
}

export function signInAnswer(id: Buffer, sessionKey: Buffer): string {
  const proof = macOf(sessionKey, strings(SCHEME, id));
  return JSON.stringify({ session: id.toString('base64url'), proof: proof.toString('base64url') });
}
