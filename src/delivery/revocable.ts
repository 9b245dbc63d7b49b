import type { ExecutionResult, GraphQLError } from 'graphql';

/** The results of a user's own resolver, which we can end with an error even while the next is awaited. */
export class Revocable implements AsyncIterator<ExecutionResult> {
  #failure: GraphQLError | undefined;
  #interrupt: ((failure: GraphQLError) => void) | undefined;

  constructor(private readonly results: AsyncIterator<ExecutionResult>) {}

  get closed(): boolean {
    return this.#failure !== undefined;
  }

  next(): Promise<IteratorResult<ExecutionResult>> {
    if (this.#failure) return Promise.reject(this.#failure);
    return new Promise((resolve, reject) => {
      this.#interrupt = reject;
      this.results.next().then(resolve, reject);
    });
  }

  close(failure: GraphQLError): void {
    this.#failure = failure;
    this.#interrupt?.(failure);
  }
}
