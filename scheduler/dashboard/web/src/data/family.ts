// A study's segments, linked to their parents and children.
import { naturalOrder } from "../format";
import type { Params, SegmentRow, Trial } from "./api";

export interface Segment {
  id: number;
  trial: number;
  state: string;
  /** It covers the steps start + 1 to end. */
  start: number;
  end: number;
  /** The one that trials are ranked by. */
  score?: number;
  scores: number[];
  params: Params;
  /** Its checkpoint was lost, and training it again gave another. */
  retrained: boolean;
  parent?: Segment;
  children: Segment[];
  /** The same trial's segments before and after it. */
  previous?: Segment;
  next?: Segment;
}

const FIRST_PARAMS = ["learning_rate", "weight_decay", "warmup_steps"];

export function paramNames(params: Params): string[] {
  const rest = Object.keys(params).filter((name) => !FIRST_PARAMS.includes(name));
  return [...FIRST_PARAMS.filter((name) => name in params), ...rest.sort(naturalOrder)];
}

/** Whether it starts from another trial's checkpoint. */
export const isCopy = ({ parent, trial }: Segment): boolean => !!parent && parent.trial !== trial;

function chain(last: Segment | undefined, link: "parent" | "previous"): Segment[] {
  const segments = [];
  for (let segment = last; segment; segment = segment[link]) segments.push(segment);
  return segments.reverse();
}

export const lineageOf = (last: Segment | undefined): Segment[] => chain(last, "parent");

/**
 * By the id of each segment that a history leaves out for its twin, that twin's id. Twins are one
 * trial's steps, committed more than once. As in a history, the one that the trial went on from
 * counts, or else the latest.
 */
function twinsOf(rows: SegmentRow[]): Map<number, number> {
  const ranges = new Map<string, number[]>();
  const followed = new Set<string>();
  for (const [id, trial, parent, state, start] of rows) {
    followed.add(`${trial} ${parent}`);
    const key = `${trial} ${start}`;
    if (state === "committed") ranges.set(key, [...(ranges.get(key) ?? []), id]);
  }
  const twins = new Map<number, number>();
  for (const [key, ids] of ranges) {
    const kept = ids.findLast((id) => followed.has(`${parseInt(key)} ${id}`)) ?? Math.max(...ids);
    for (const id of ids) if (id !== kept) twins.set(id, kept);
  }
  return twins;
}

export class Family {
  /** A parent comes before its children. */
  readonly segments: Segment[] = [];
  readonly byId = new Map<number, Segment>();
  readonly lastStep: number = 1;
  /** The hyperparameters that have had more than one value. */
  readonly varied: string[];
  private readonly newest = new Map<number, Segment>();

  constructor(rows: SegmentRow[]) {
    const twins = twinsOf(rows);
    const retrained = new Set(twins.values());
    for (const [id, trial, parentId, state, start, end, scoreTexts, own] of rows) {
      if (twins.has(id)) continue;
      const parent = this.byId.get(twins.get(parentId) ?? parentId);
      const previous = this.newest.get(trial);
      const params = own ?? parent?.params ?? {};
      const scores = scoreTexts.map(Number);
      const links = { parent, previous, children: [] };
      const segment = {
        id,
        trial,
        state,
        start,
        end,
        score: scores.at(-1),
        scores,
        params,
        retrained: retrained.has(id),
        ...links,
      };
      this.segments.push(segment);
      this.byId.set(id, segment);
      this.lastStep = Math.max(this.lastStep, end);
      parent?.children.push(segment);
      if (state !== "open" && state !== "committed") continue;
      if (previous) previous.next = segment;
      this.newest.set(trial, segment);
    }
    for (const [id, kept] of twins) {
      const segment = this.byId.get(kept);
      if (segment) this.byId.set(id, segment);
    }
    const first = this.segments[0]?.params ?? {};
    this.varied = paramNames(first).filter((name) =>
      this.segments.some(({ params }) => params[name] !== first[name]),
    );
  }

  /** The segments in which the trial has steps, or those that its weights went through. */
  history(trial: Trial, lineage: boolean): Segment[] {
    let last = this.newest.get(trial.id);
    if (last && last.start >= trial.step) last = last.previous;
    return chain(last, lineage ? "parent" : "previous");
  }
}
