import { useLayoutEffect, useState } from "preact/hooks";

/** A value that the whole page shares. */
export class Store<T> {
  private readonly listeners = new Set<() => void>();

  constructor(public value: T) {}

  set(value: T): void {
    if (value === this.value) return;
    this.value = value;
    for (const listener of this.listeners) listener();
  }

  /** A hook: the component renders again when the value changes. */
  use(): T {
    const [, show] = useState(this.value);
    useLayoutEffect(() => {
      const listener = () => show(() => this.value);
      listener();
      this.listeners.add(listener);
      return () => void this.listeners.delete(listener);
    }, []);
    return this.value;
  }
}
