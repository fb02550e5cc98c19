import type { Clock } from '../../runtime/clock.js';
import type { GatewayService } from '../service.js';
import type { LimitedLog } from './limited-log.js';
import type { GatewayLimits } from './limits.js';

/** What every part of one running server shares. */
export interface ServerContext {
  readonly service: GatewayService;
  readonly limits: GatewayLimits;
  readonly clock: Pick<Clock, 'elapsed'>;
  readonly log: LimitedLog;
}
