export type { Caller } from './access/caller.ts';
export { type Problem, SchemaError } from './catalog/problems.ts';
export type { Context } from './delivery/context.ts';
export { type ErrorCode, OperatorError } from './errors.ts';
export { createGateway, type Gateway, type GatewayOptions } from './gateway.ts';
export { observeOnly } from './transport/plugins.ts';
