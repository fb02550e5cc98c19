export type YamlErrorCode = 'InvalidYaml' | 'TooDeeplyNested' | 'TooManyAliases' | 'TooManyValues';

/** An error in a YAML text. The message never quotes the text, which may hold a Secret's values. */
export class YamlError extends Error {
  override readonly name = 'YamlError';

  constructor(
    readonly reason: string,
    readonly line: number,
    readonly code: YamlErrorCode = 'InvalidYaml',
  ) {
    super(`line ${line}: ${reason}`);
  }
}

/** The largest CRDs in use nest about 40 deep. */
export const MAX_DEPTH = 200;

export function tooDeep(line: number, limit: number): YamlError {
  return new YamlError(`Values nest more than ${limit} levels deep. Flatten them.`, line, 'TooDeeplyNested');
}

export function tooManyValues(line: number): YamlError {
  return new YamlError('The text holds too many values. Split it up.', line, 'TooManyValues');
}
