import { useMemo } from "preact/hooks";
import type { Score, Spec, Study, Trial } from "./api";
import { Family, lineageOf, type Segment } from "./family";
import { type Fetched, useAnswer, useSettled } from "./fetch";

/** What every view of a study needs. */
export interface StudyData {
  live: boolean;
  study: Study;
  trials: Trial[];
  family: Family;
  /** The lineage of the best checkpoint. */
  winner: Segment[];
  /** Changes when there is more to read. */
  version: string;
}

export function useStudy(name: string): Fetched<StudyData> {
  const head = useAnswer("study", { study: name });
  const { study, live } = head.data ?? {};
  const shape =
    study &&
    [study.create_time, study.state, study.committed_segments, study.failed_attempts, live].join();
  // A study in epochs learns its steps from its first trial.
  const rows = useAnswer(
    "segments",
    study && { study: name },
    `${shape ?? ""}${study?.planned_steps ?? ""}`,
  );
  const family = useMemo(() => rows.data && new Family(rows.data), [rows.data]);
  const data = useSettled(
    rows.behind,
    () => {
      if (!head.data || !study || !family) return undefined;
      const winner = lineageOf(study.best && family.byId.get(study.best.segment));
      return { ...head.data, family, winner, version: [shape, study.trained_steps].join() };
    },
    [head.data, family],
  );
  return {
    data,
    error: head.error ?? rows.error,
    stale: head.stale || rows.stale,
    behind: rows.behind,
  };
}

/** "running", "finished" and so on; "idle" for one that no scheduler is there to run. */
export function stateOf(study: Study, live: boolean): string {
  const state = study.state.replace("STATE_", "").toLowerCase();
  return state === "running" && !live ? "idle" : state;
}

/** At the pace so far, pauses left out. */
export function secondsLeft(study: Study, live: boolean): number | undefined {
  if (stateOf(study, live) !== "running" || study.trained_steps === 0) return undefined;
  return (study.active_seconds * (study.planned_steps - study.trained_steps)) / study.trained_steps;
}

/** Lower is better. A score that is missing or not finite is the worst. */
export function badness(spec: Spec, score: Score | null | undefined): number {
  if (typeof score !== "number" || !Number.isFinite(score)) return Number.MAX_VALUE;
  return spec.mode === "min" ? score : -score;
}

/** Those that got further come first, since scores compare only at equal steps. */
export function ranked({ study, trials }: StudyData): Trial[] {
  const dropped = (trial: Trial) =>
    ["stopped", "failed"].includes(trial.state) ? -trial.step : -Infinity;
  return trials.toSorted(
    (a, b) =>
      (dropped(a) === dropped(b) ? 0 : dropped(a) - dropped(b)) ||
      badness(study.spec, a.score) - badness(study.spec, b.score),
  );
}

export function isLogarithmic(spec: Spec, name: string): boolean {
  const range = spec.space[name];
  return range ? range.log || range.loguniform.length > 0 : name === "learning_rate";
}
