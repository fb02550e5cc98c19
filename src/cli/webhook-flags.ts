import type { Option } from 'commander';
import { UsageError } from '../base/usage-error.js';
import type { WebhookReceiver } from '../runtime/push-webhook.js';
import { secretFrom } from '../runtime/secret-setting.js';
import { flag } from './flags.js';

export interface WebhookFlags {
  readonly webhookSecret?: string;
  readonly webhookSecretFile?: string;
}

export function listenFlags(): Option[] {
  return [
    flag('--listen <host:port>', 'serve /healthz, /readyz and /metrics there, and with a secret /webhook'),
    flag('--webhook-secret <secret>', 'the secret that the forge sends push webhooks with; prefer the variable'),
    flag('--webhook-secret-file <file>', 'a file that holds that secret, read again for each webhook'),
  ];
}

export async function webhookSecretFrom(flags: WebhookFlags): Promise<WebhookReceiver['secret'] | undefined> {
  const secret = secretFrom(flags.webhookSecret, flags.webhookSecretFile);
  if (secret && !(await secret()))
    throw new UsageError('The webhook secret is empty. Set a secret, or leave the flag out to turn webhooks off.');
  return secret;
}
