// Where the family tree puts each segment. Its step gives the other direction.
import type { Family, Segment } from "../data/family";

/** The segments that start at each step. */
export function generations(segments: Segment[]): Segment[][] {
  const byStart = new Map<number, Segment[]>();
  for (const segment of segments) {
    const generation = byStart.get(segment.start) ?? [];
    byStart.set(segment.start, generation);
    generation.push(segment);
  }
  return [...byStart.values()];
}

/** Depth first, with the sibling that has the most descendants in the middle. */
function inFamilyOrder({ segments }: Family): Segment[] {
  const sizes = new Map<Segment | undefined, number>();
  const size = (segment?: Segment) => sizes.get(segment) ?? 1;
  for (const segment of segments.toReversed()) {
    sizes.set(segment.parent, size(segment.parent) + size(segment));
  }
  const centred = (siblings: Segment[]) => {
    const sorted = siblings.toSorted((a, b) => size(b) - size(a));
    const side = (parity: number) => sorted.filter((_, index) => index % 2 === parity);
    return [...side(1).reverse(), ...side(0)];
  };
  const ordered = [];
  const stack = centred(segments.filter(({ parent }) => !parent));
  for (let segment = stack.pop(); segment; segment = stack.pop()) {
    ordered.push(segment);
    stack.push(...centred(segment.children));
  }
  return ordered;
}

/**
 * Heights from -0.5 to 0.5 at which no two branches cross. A generation is as much narrower as the
 * root of its size, so a shrinking population shows as a funnel and its last members have room.
 */
export function untangled(family: Family): Map<Segment, number> {
  const columns = generations(inFamilyOrder(family));
  const largest = columns.reduce((most, { length }) => Math.max(most, length), 1);
  const heights = new Map<Segment, number>();
  for (const column of columns) {
    const pitch = 1 / Math.sqrt(column.length * largest);
    column.forEach((segment, row) => heights.set(segment, ((column.length - 1) / 2 - row) * pitch));
  }
  return heights;
}
