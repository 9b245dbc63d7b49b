/** The cluster's part of the cap. It is taken around each statement, after this node's own queue. */
export interface SharedCap {
  /** Waits for a slot and gives the way to return it. Rejects only when `signal` aborts. */
  acquire(signal: AbortSignal): Promise<() => void>;
}
