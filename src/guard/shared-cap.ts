/** The cluster's part of the cap. It is taken around each statement, after this node's own queue. */
export interface SharedCap {
  /**
   * Waits until more than `spare` slots are free, takes one, and gives the way to return it.
   * The oldest statement that a lane has here need leave none free, so that no lane is shut out. Rejects only when `signal` aborts.
   */
  acquire(signal: AbortSignal, lane: string, spare: number): Promise<() => void>;
}
